"""Each format of table, described by its columns. Names are written as `cells.key` gives them."""

import re
from dataclasses import dataclass


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


@dataclass(frozen=True)
class Format:
    """What a tool's tables look like."""

    name: str
    #: The columns that may hold the row ids, best first. One of them must be present.
    ids: tuple[str, ...]
    #: Further columns that must all be present.
    needs: tuple[str, ...] = ()
    #: Columns that are never measurements, besides the usual annotation.
    annotation: tuple[str, ...] = ()
    samples_in: str = "columns"
    #: Where only some columns are measurements: what their names start with, best first.
    prefixes: tuple[str, ...] = ()
    #: Where the samples are named after files: their endings. Columns before the first are annotation.
    suffixes: tuple[str, ...] = ()
    #: A row with a mark in one of these columns is dropped.
    flags: tuple[str, ...] = ()
    zero_is_missing: bool = False
    #: Whether rows may stop before their last, empty cells.
    trims_rows: bool = False


FORMATS = (
    Format(
        "MaxQuant",
        ids=_names("proteinids majorityproteinids tproteinids tmajorityproteinids sequence proteins"),
        annotation=_names("peptidecountsall leadingrazorprotein"),
        prefixes=("LFQ intensity", "Reporter intensity corrected", "Intensity", "iBAQ"),
        flags=_names("reverse decoy potentialcontaminant contaminant onlyidentifiedbysite"),
        zero_is_missing=True,
        trims_rows=True,
    ),
    Format(
        "featureCounts",
        ids=("geneid",),
        needs=_names("chr start end strand length"),
        suffixes=(".bam", ".sam", ".cram"),
    ),
    Format("GISTIC", ids=("genesymbol",), needs=("cytoband",)),
    Format(
        "cBioPortal",
        ids=_names("compositeelementref entitystableid hugosymbol entrezgeneid"),
        annotation=_names("url confidencestatement genesymbol phosphosites"),
    ),
    Format("GEO", ids=("idref",), annotation=("identifier",)),
    Format("QIIME", ids=("otuid",)),
    Format("mothur", ids=("group",), needs=("label", "numotus"), annotation=("numotus",), samples_in="rows"),
)

TRIMMING_IDS = frozenset(known.ids[0] for known in FORMATS if known.trims_rows)
#: Ids and the columns that give a format away are among so many leading columns.
LEADING_COLUMNS = 12
#: What QIIME 2 and Perseus start the rows with that describe the columns.
DIRECTIVES = ("#q2:", "#!{")

#: Names of an id column that say what its rows are.
SAMPLE_IDS = _names(
    "sampleid sample samples samplename sampleids cellid cell barcode cellbarcode obsnames patientid patient "
    "subjectid subject"
)
FEATURE_IDS = _names(
    "featureid feature features geneid gene genes ensemblid ensemblgeneid genename genesymbol symbol "
    "transcriptid targetid probe probeid probeset probesetid protein proteinid proteingroup metabolite "
    "compound otu asv asvid taxon cladename mirna mirnaid cpg peak peakid varnames mz ppm wavelength "
    "wavenumber"
)
#: Those that outrank an unnamed column of numbers. A symbol or a patient may only annotate such ids.
OWN_IDS = frozenset(_names("id sampleid sample samplename cellid barcode featureid feature geneid"))
#: Names of a column of row numbers.
SURE_COUNTERS = frozenset(_names("idx index row rownumber unnamed0 indexlevel0"))
COUNTERS = SURE_COUNTERS | {"", *_names("no nr num number n x 1")}
ID_NAMES = frozenset(
    (*SAMPLE_IDS, *FEATURE_IDS, *(name for known in FORMATS for name in known.ids if name != "group"))
) | {"", "id", "ids", "name", "names", "rownames", "index", "idx", "unnamed0", "indexlevel0"}

#: Columns that describe a row and are no measurement, even when they hold numbers; by where the samples are.
ANNOTATION = {
    "columns": frozenset(
        _names(
            "chr chrom chromosome seqnames start end stop chromstart chromend strand length width "
            "genelength effectivelength position pos entrez entrezid entrezgene entrezgeneid locusid "
            "cytoband description name id taxid taxonomyid ncbitaxid taxonomy consensuslineage confidence "
            "gc gccontent rowid rowmz rowretentiontime retentiontime mzmed rtmed basemean "
            "log2foldchange lfcse stat pvalue padj logfc logcpm aveexpr adjpval fdr qvalue"
        )
    )
    | frozenset(FEATURE_IDS),
    "rows": frozenset(
        _names(
            "id name batch class group label plate well replicate condition treatment sampletype sex gender "
            "order runorder injectionorder timepoint donor cluster"
        )
    )
    | frozenset(SAMPLE_IDS),
}
#: Measurements in a small clinical table, but annotation beside many omics features.
COVARIATES, MANY_FEATURES = frozenset(_names("age bmi time day year")), 30
#: Rows under the header that describe the samples in the columns, as MetaboAnalyst's tables have.
DESCRIBING_ROWS = frozenset(_names("label class group batch condition"))
#: A spreadsheet's last row or column.
TOTALS = frozenset(_names("total totals grandtotal sum mean average"))
#: What HTSeq and STAR count besides genes.
TALLIES = (
    *_names("__no_feature __ambiguous __too_low_aQual __not_aligned __alignment_not_unique"),
    *_names("N_unmapped N_multimapping N_noFeature N_ambiguous"),
)

#: Public accessions that can only be samples, or only features.
SAMPLE_ACCESSION = re.compile(r"(TCGA|TARGET|GTEX)[-.]\w|(GSM|[SED]R[RXS]|SAMN)\d{4}")
FEATURE_ACCESSION = re.compile(r"ENS[A-Z]*[GTP]\d{6}|MIMAT\d{6}|cg\d{8}")
#: Made-up names, too weak to settle anything but enough to cast doubt on the corner cell.
SAMPLE_LIKE = re.compile(
    r"(s|sample|patient|subject|donor|mouse|cell|rep|ctrl|control)[ _.-]?\d+$", re.IGNORECASE
)
FEATURE_LIKE = re.compile(r"(gene|feature|protein|probe|metabolite|otu|asv)[ _.-]?\d+$", re.IGNORECASE)
