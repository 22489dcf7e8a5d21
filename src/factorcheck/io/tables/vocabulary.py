"""What the names of columns and rows suggest, whatever the format. Written as `cells.key` gives them."""

import re

from factorcheck.io.tables.formats import FORMATS, words

#: Ids and the columns that give a format away are among so many leading columns.
LEADING_COLUMNS = 12
#: What QIIME 2 and Perseus start the rows with that describe the columns.
DIRECTIVES = ("#q2:", "#!{")

#: Names of an id column that say what its rows are.
SAMPLE_IDS = words(
    "sampleid sample samples samplename sampleids cellid cell barcode cellbarcode obsnames patientid patient "
    "subjectid subject"
)
FEATURE_IDS = words(
    "featureid feature features geneid gene genes ensemblid ensemblgeneid genename genesymbol symbol "
    "transcriptid targetid probe probeid probeset probesetid protein proteinid proteingroup metabolite "
    "compound otu asv asvid taxon cladename mirna mirnaid cpg peak peakid varnames mz ppm wavelength "
    "wavenumber mutationtype mutationtypes"
)
#: Those that outrank an unnamed column of numbers. A symbol or a patient may only annotate such ids.
OWN_IDS = frozenset(words("id sampleid sample samplename cellid barcode featureid feature geneid"))
#: Names of a column of row numbers.
SURE_COUNTERS = frozenset(words("idx index row rownumber unnamed0 indexlevel0"))
COUNTERS = SURE_COUNTERS | {"", *words("no nr num number n x 1")}
_TOO_PLAIN = ("group", "rowmz")
ID_NAMES = frozenset(
    (*SAMPLE_IDS, *FEATURE_IDS, *(name for known in FORMATS for name in known.ids if name not in _TOO_PLAIN))
) | {"", "id", "ids", "name", "names", "rownames", "index", "idx", "unnamed0", "indexlevel0"}

#: Columns that describe a row and are no measurement, even when they hold numbers; by where the samples are.
ANNOTATION = {
    "columns": frozenset(
        words(
            "chr chrom chromosome seqnames start end stop chromstart chromend strand length width "
            "genelength effectivelength position pos entrez entrezid entrezgene entrezgeneid locusid "
            "cytoband description name id taxid taxonomyid ncbitaxid taxonomy consensuslineage confidence "
            "gc gccontent rowid rowmz rowretentiontime retentiontime mzmed rtmed basemean "
            "log2foldchange lfcse stat pvalue padj logfc logcpm aveexpr adjpval fdr qvalue"
        )
    )
    | frozenset(FEATURE_IDS),
    "rows": frozenset(
        words(
            "id name batch class group label plate well replicate condition treatment sampletype sex gender "
            "order runorder injectionorder timepoint donor cluster"
        )
    )
    | frozenset(SAMPLE_IDS),
}
#: Names of annotation that samples have too: a germinal centre, a positive control, a marginal zone.
ALSO_SAMPLES = frozenset(words("gc pos end stop start stat fdr mz ppm id peak cpg otu asv protein mirna"))
#: Measurements in a small clinical table, but annotation beside many omics features.
COVARIATES, MANY_FEATURES = frozenset(words("age bmi time day year")), 30
#: Rows under the header that describe the samples in the columns, as MetaboAnalyst's tables have.
DESCRIBING_ROWS = frozenset(words("label class group batch condition"))
#: A spreadsheet's last row or column.
TOTALS = frozenset(words("total totals grandtotal sum mean average"))
#: What HTSeq and STAR count besides genes.
TALLIES = (
    *words("__no_feature __ambiguous __too_low_aQual __not_aligned __alignment_not_unique"),
    *words("N_unmapped N_multimapping N_noFeature N_ambiguous"),
)

#: Public accessions that can only be samples, or only features.
SAMPLE_ACCESSION = re.compile(r"(TCGA|TARGET|GTEX)[-.]\w|(GSM|[SED]R[RXS]|SAMN)\d{4}")
FEATURE_ACCESSION = re.compile(
    r"ENS[A-Z]*[GTP]\d{6}|MIMAT\d{6}|cg\d{8}|[kd]__[A-Z]|ILMN_\d{6}|\S*\d{3}\S*_at$"
)
#: Made-up names, too weak to settle anything but enough to cast doubt on the corner cell.
SAMPLE_LIKE = re.compile(
    r"(s|sample|patient|subject|donor|mouse|cell|rep|ctrl|control)[ _.-]?\d+$", re.IGNORECASE
)
FEATURE_LIKE = re.compile(r"(gene|feature|protein|probe|metabolite|otu|asv)[ _.-]?\d+$", re.IGNORECASE)

#: Words that make a name suspect, and never more than that: among samples, and among features.
SUMMARY_WORDS = frozenset(
    words(
        "total sum mean avg average median sd std stdev sem cv rsd var variance min max log fc fold ratio "
        "pval pvalue padj fdr qvalue score rank count counts length mass weight mw coverage peptides psms "
        "intensity abundance charge retention index number percent pct lod loq lloq uloq probability"
    )
)
CLINICAL_WORDS = frozenset(
    words(
        "total sum mean age days day weeks week months month years year time survival status event stage "
        "grade purity ploidy score batch plate order sex gender weight height bmi dose depth "
        "reads counts count library percent pct patient subject sample group cluster visit"
    )
)
#: What the columns of one sample may each hold.
QUANTITY_WORDS = frozenset(
    words(
        "% percent pct frac fraction count counts reads readcount fpkm rpkm tpm cpm rpm raw norm normalized "
        "normalised scaled intensity lfq ibaq area height abundance abundances ratio signal pval pvalue "
        "detection call beta coverage peptides psms score sd se cv log rt mz quantity"
    )
)
#: The remainder that closes a list of features, and is measured like them.
LEFTOVERS = frozenset(words("other others unassigned unclassified unknown unmapped"))
#: Those among them that name a condition as often: normal tissue, raw milk, beta cells.
CONDITION_WORDS = frozenset(words("norm raw beta rt sd se cv mz"))


def describes_features(name: str) -> bool:
    """Whether only annotation of features is called this, as 'length' and 'genelength' are."""
    names = ANNOTATION["columns"]
    return (name in names and name not in ALSO_SAMPLES) or (name.startswith("gene") and name[4:] in names)


def is_annotation(name: str) -> bool:
    """Whether annotation of features or of samples is called this."""
    return describes_features(name) or name in ANNOTATION["rows"] or name in COVARIATES
