"""Each format of table, described by its columns. Names in `words` are written as `cells.key` gives them."""

from dataclasses import dataclass
from typing import NamedTuple


def words(text: str) -> tuple[str, ...]:
    """The words of a text."""
    return tuple(text.split())


def _phrases(text: str) -> tuple[str, ...]:
    return tuple(text.split(", "))


@dataclass(frozen=True)
class Format:
    """What a tool's tables look like."""

    name: str
    #: The columns that may hold the row ids, best first. One must be present, unless `corner` is given.
    ids: tuple[str, ...] = ()
    #: A pattern for the first cell, under which the ids then are.
    corner: str = ""
    #: Further columns that must all be present, and others of which one must.
    needs: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()
    #: Further columns that are never measurements.
    annotation: tuple[str, ...] = ()
    samples_in: str = "columns"
    #: Where each sample has several columns: the quantities that can be read, best first; those that are
    #: read only if `layer` asks; and whether a column's name has the quantity before the sample.
    quantities: tuple[str, ...] = ()
    side_quantities: tuple[str, ...] = ()
    quantity_first: bool = False
    #: A pattern for the name of a measured column, less any quantity. Its group is the id.
    column: str = r"(.*)"
    #: A pattern for a label's channel. Beside 'channel experiment', either part alone is a total.
    channel: str = ""
    #: A pattern for the first measured column, where some column matches it.
    first: str = ""
    #: A row with a mark in one of these columns is dropped.
    flags: tuple[str, ...] = ()
    zero_is_missing: bool = False
    #: Whether rows may stop before their last, empty cells.
    trims_rows: bool = False


_SILAC_RATIOS = ("Ratio H/L", "Ratio M/L", "Ratio H/M")
_RATIO_DETAILS = _phrases("variability [%], count, iso-count, type, localized, nmods, unmod. pep.")

FORMATS = (
    Format(
        "FragPipe",
        ids=words("index modifiedsequence peptidesequence sequence protein proteinid"),
        marks=words(
            "proteinprobability toppeptideprobability entryname mappedproteins indistinguishableproteins "
            "combinedtotalpeptides chargestates bestlocalizationprobability"
        ),
        quantities=_phrases("MaxLFQ Intensity, Razor Intensity, Intensity, Spectral Count"),
        side_quantities=tuple(
            f"{method}{kind} {quantity}"
            for method in ("", "MaxLFQ ")
            for kind in ("Unique", "Total")
            for quantity in ("Intensity", "Spectral Count")
        )
        + _phrases("Razor Spectral Count"),
        column=r"(?!(?:Combined|Summarized)$)(.+)",
        zero_is_missing=True,
    ),
    Format(
        "TMT-Integrator",
        ids=("index",),
        needs=("referenceintensity",),
        annotation=words("numberpsm maxpepprob spectrumnumber start end gene proteinid peptide"),
    ),
    Format(
        "MaxQuant",
        ids=words("proteinids majorityproteinids tproteinids tmajorityproteinids sequence proteins"),
        annotation=words("peptidecountsall leadingrazorprotein"),
        quantities=(
            *_phrases("LFQ intensity, Reporter intensity corrected, Reporter intensity, Intensity, iBAQ"),
            *(f"{ratio} normalized" for ratio in _SILAC_RATIOS),
            *_SILAC_RATIOS,
        ),
        side_quantities=(
            *_phrases("Reporter intensity count, iBAQ peptides"),
            *(f"{ratio} {detail}" for ratio in _SILAC_RATIOS for detail in _RATIO_DETAILS),
        ),
        quantity_first=True,
        # '___2' marks a part of a site's intensity.
        column=r"(?!(?:.*_)?__\d$)(.+)",
        channel=r"[LMH]|\d+",
        flags=words("reverse decoy potentialcontaminant contaminant onlyidentifiedbysite"),
        zero_is_missing=True,
        trims_rows=True,
    ),
    Format(
        "DIA-NN",
        ids=words("precursorid proteingroup genes"),
        marks=words("firstproteindescription nsequences nproteotypicsequences proteotypic"),
        annotation=words(
            "proteinids proteinnames strippedsequence modifiedsequence precursorcharge allmappedproteins "
            "allmappedgenes"
        ),
        zero_is_missing=True,
    ),
    Format(
        "Spectronaut",
        ids=words(
            "ptmcollapsekey egprecursorid egmodifiedsequence egmodifiedpeptide pepgroupingkey "
            "pepstrippedsequence pgproteingroups pgproteinaccessions pguniprotids pggenes pgproteinnames"
        ),
        quantities=_phrases(
            "PTM.Quantity, EG.TotalQuantity (Settings), EG.TotalQuantity, FG.Quantity, PEP.Quantity, "
            "PG.Quantity, PG.MS2Quantity, PG.MS1Quantity, PG.Log2Quantity, PG.IBAQ"
        ),
        # Runs are numbered '[1] ', which R turns into 'X.1..'.
        column=r"(?:\[\d+\] |X\.\d+\.\.)?(.+)",
    ),
    Format("MZmine", ids=words("rowid rowmz"), quantities=("Peak area", "Peak height")),
    Format("MZmine", ids=("rowid",), needs=("rowmz", "rowretentiontime")),
    Format("MZmine", ids=("id",), quantities=("area", "height"), column=r"datafile[:.](.+)"),
    Format(
        "featureCounts",
        ids=("geneid",),
        needs=words("chr start end strand length"),
        first=r"\.(bam|sam|cram)$",
    ),
    Format("GISTIC", ids=("genesymbol",), needs=("cytoband",)),
    Format(
        "cBioPortal",
        ids=words("compositeelementref entitystableid hugosymbol entrezgeneid"),
        annotation=words("url confidencestatement genesymbol phosphosites"),
    ),
    Format("GEO", ids=("idref",), annotation=("identifier",)),
    Format("MetaPhlAn", ids=("cladename",), annotation=words("ncbitaxid cladetaxid")),
    Format(
        "HUMAnN",
        corner=r"(?:# ?|X\.\.)(?:Pathway|Gene.Family|Reaction)",
        column=r"(.+?)(?:_Abundance(?:[-.][A-Za-z]+)?|_Coverage)?",
    ),
    Format("QIIME", ids=("otuid",)),
    Format("QIIME 2", corner="index$", samples_in="rows", column=r"((?:[kd]__|D_0__|Unassigned(?:;|$)).*)"),
    Format("mothur", ids=("group",), needs=("label", "numotus"), samples_in="rows"),
)
TRIMMING_IDS = frozenset(known.ids[0] for known in FORMATS if known.trims_rows)


@dataclass(frozen=True)
class LongFormat:
    """A table with a row for each sample and feature."""

    name: str
    sample: str
    feature: str
    #: The columns that may hold the values, best first.
    values: tuple[str, ...]
    #: Optional columns: the view, and a name that is more telling than the feature's id.
    view: str = ""
    label: str = ""
    #: Optional columns that tell controls from the rest, each with what it holds for the rest.
    kinds: tuple[tuple[str, str], ...] = ()


LONG_FORMATS = (
    LongFormat("MOFA", "sample", "feature", ("value",), view="view"),
    LongFormat(
        "Olink",
        "sampleid",
        "olinkid",
        words("npx quantifiedvalue pcnormalizednpx extnpx count"),
        label="assay",
        kinds=(("sampletype", "sample"), ("assaytype", "assay")),
    ),
)


class Unreadable(NamedTuple):
    """A table that is no matrix of samples and features, known by columns that it must all have."""

    needs: tuple[str, ...]
    what: str
    fix: str


def _one_sample(tool: str, needs: str, joiner: str) -> Unreadable:
    fix = f"Join the samples' files into one table first, for example with {joiner}."
    return Unreadable(words(needs), f"{tool} output for one sample", fix)


def _long(what: str, needs: str, fix: str) -> Unreadable:
    return Unreadable(words(needs), f"{what} in long form, with a row for each measurement in each run", fix)


UNREADABLE = (
    _one_sample("salmon's", "effectivelength tpm numreads", "tximport or `salmon quantmerge`"),
    _one_sample("kallisto's", "efflength estcounts tpm", "tximport"),
    _one_sample("RSEM's", "expectedcount tpm fpkm", "tximport or rsem-generate-data-matrix"),
    _one_sample("StringTie's", "coverage fpkm tpm", "prepDE.py"),
    _one_sample("Cufflinks'", "fpkm fpkmconflo", "cuffnorm"),
    _one_sample("STAR's", "unstranded strandedfirst strandedsecond", "pandas.concat"),
    _one_sample("MetaPhlAn's", "cladename relativeabundance", "merge_metaphlan_tables.py"),
    _one_sample("Bracken's", "newestreads fractiontotalreads", "combine_bracken_outputs.py"),
    _long("DIA-NN's main report", "run precursorid precursorquantity", "Read its pg_matrix.tsv instead."),
    _long("a Spectronaut report", "rfilename", "Export a pivot report instead."),
    _long(
        "MaxQuant's evidence", "rawfile sequence charge", "Read proteinGroups.txt or peptides.txt instead."
    ),
    _long("MSstats input", "proteinname run bioreplicate", "Summarise it to a column for each run first."),
)
