"""Small made-up exports of each tool, with samples a and b and features g and h."""

import numpy as np
import pandas as pd
import pytest

import factorcheck as fc


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (tmp_path / "table.txt").write_text(text.replace("~", "\t"))
        return fc.read_data(tmp_path / "table.txt", **options)

    return read_text


def assert_table(data, samples="ab", features="gh", values=((1, 3), (2, 4))):
    frame = data.to_frame()
    assert (list(frame.index), list(frame.columns)) == (list(samples), list(features))
    np.testing.assert_array_equal(frame, values)


FORMATS = {
    "DIA-NN 2": "Protein.Group~Protein.Names~Genes~First.Protein.Description~N.Sequences~"
    "N.Proteotypic.Sequences~a~b\ng~G_HUMAN~G~x~5~4~1~2\nh~~~~6~6~3~4\n",
    "DIA-NN precursors": "Protein.Group~Genes~Proteotypic~Stripped.Sequence~Precursor.Charge~"
    "Precursor.Id~a~b\n"
    "P~G~1~AK~2~g~1~2\nP~G~0~AK~3~h~3~4\n",
    "FragPipe peptides": "Peptide Sequence~Start~Charges~Protein~Entry Name~a Spectral Count~"
    "b Spectral Count~"
    "a Intensity~b Intensity~a Match Type\ng~5~2~P~E~7~7~1~2~MBR\nh~9~2,3~P~E~8~8~3~4~MS/MS\n",
    "FragPipe, older": "Protein~Protein Probability~Summarized Total Spectral Count~a Total Intensity~"
    "a Razor Intensity~b Total Intensity~b Razor Intensity\ng~1~9~7~1~7~2\nh~1~9~8~3~8~4\n",
    "TMT-Integrator": "Index~NumberPSM~Gene~MaxPepProb~ReferenceIntensity~a~b\ng~9~G~1~20~1~2\n"
    "h~8~H~1~21~3~4\n",
    "Spectronaut": "PG.ProteinGroups~PG.Qvalue~[1] a.PG.NrOfPrecursorsIdentified~[1] a.PG.Quantity~"
    "[2] b.PG.Quantity\ng~0.01~7~1~2\nh~0~8~3~4\n",
    "Spectronaut precursors": "PG.ProteinGroups~EG.PrecursorId~[1] a.PG.Quantity~[2] b.PG.Quantity~"
    "[1] a.EG.TotalQuantity (Settings)~[2] b.EG.TotalQuantity (Settings)\nP~g~9~9~1~2\nP~h~9~9~3~4\n",
    "MZmine 3": "id,area,rt,mz,datafile:a:height,datafile:a:area,datafile:b:rt,datafile:b:area\n"
    "g,2,1.5,200.1,7,1,1.5,2\nh,4,2.5,300.1,8,3,2.5,4\n",
    "MZmine 2": "row ID,row m/z,row retention time,a Peak height,b Peak height,\ng,200.1,1,1,2,\n"
    "h,300.1,2,3,4,\n",
    "HUMAnN 3": "# Gene Family~a_Abundance-RPKs~b_Abundance-RPKs\nUNMAPPED~9~9\ng~1~2\n"
    "g|unclassified~1~2\nh~3~4\n",
    "HUMAnN 4": "# Gene Family HUMAnN v4.0 Adjusted CPMs~a~b\nREADS_UNMAPPED~9~9\ng~1~2\nh~3~4\n"
    "h|s__X.t__Y~1~1\n",
    "Workbench NMR": "#METABOLOMICS WORKBENCH\nNMR_BINNED_DATA_START\nBin range(ppm)~a~b~\ng~1~2\nh~3~4~\n"
    "NMR_BINNED_DATA_END\n",
    "Olink wide": "Study;Olink NPX Signature;;;;;\nPanel;P;Q;P;Q;P;P\nAssay;g;h;Plate ID;Plate ID;Inc Ctrl;"
    "QC Deviation from median\nUniprot ID;X;Y;;;;Det Ctrl\nOlinkID;OID1;OID2;;;OID3;\n;;;;;;\n"
    "a;1;3;p;q;5;0,1\n"
    "b;2,0;4;p;q;5;0,2\n;;;;;;\nCONTROL_SAMPLE_1;7;7;p;q;5;0\n"
    "Max LOD;1;1;;;;\nMissing Data freq.;5%;0%;;;;\n",
    "Olink long": "SampleID;SampleType;OlinkID;Assay;AssayType;LOD;NPX\na;SAMPLE;OID1;g;assay;0;1\n"
    "b;SAMPLE;OID1;g;assay;0;2\nb;SAMPLE;OID2;h;assay;1;4\na;SAMPLE;OID2;h;assay;1;3\n"
    "n;NEGATIVE_CONTROL;OID1;g;assay;0;0\na;SAMPLE;OID9;Extension control 1;ext_ctrl;0;0\n",
    "MOFA through R": '"","sample","feature","value"\n"1","a","g",1\n"2","b","g",2\n"3","a","h",3\n'
    '"4","b","h",4\n',
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format(read, name):
    assert_table(read(FORMATS[name]))


def test_maxquant_totals_over_labels_and_experiments_are_no_samples(read):
    silac = (
        "Protein IDs~Ratio H/L~Ratio H/L normalized~Ratio H/L a~Ratio H/L normalized a~Ratio H/L count a~"
        "Ratio H/L variability [%] a~Intensity~Intensity L~Intensity H~Intensity a~Intensity L a~"
        "Intensity H a\n"
        "g~2~9~2~5~7~7~3~1~2~3~1~2\nh~1~9~1~6~7~7~7~3~4~7~3~4\n"
    )
    assert_table(read(silac), ["L a", "H a"])
    assert_table(read(silac, layer="Ratio H/L normalized"), "a", values=[[5, 6]])
    assert_table(read(silac, layer="Ratio H/L"), "a", values=[[2, 1]])
    kinds = ("Reporter intensity corrected", "Reporter intensity", "Reporter intensity count")
    names = [f"{kind} {channel}{run}" for run in ("", " a") for kind in kinds for channel in (1, 2)]
    tmt = f"Protein IDs~{'~'.join(names)}\ng{'~9' * 6}~1~2~5~6~9~9\nh{'~9' * 6}~3~4~7~8~9~9\n"
    assert_table(read(tmt), ["1 a", "2 a"])
    assert_table(read(tmt, layer="Reporter intensity"), ["1 a", "2 a"], values=[[5, 7], [6, 8]])


def test_metaphlan_strains_and_unclassified_reads(read):
    species = ["k__B|p__F|s__x", "k__B|p__F|s__y"]
    text = "#mpa_v4\nclade_name~NCBI_tax_id~a~b\nUNCLASSIFIED~-1~5~5\nk__B~2~4~6\nk__B|p__F~2|7~4~6\n"
    text += f"{species[0]}~2|7|1~1~2\n{species[1]}~2|7|2~3~4\n{species[1]}|t__SGB1~2|7|2|~3~4\n"
    assert_table(read(text), features=species)
    assert_table(read(text.replace("clade_name", "ID")), features=species)


def test_a_long_table_has_views_groups_and_gaps(read):
    text = "sample,group,feature,view,value\na,x,g,rna,1\nb,y,g,rna,2\nb,y,h,rna,4\na,x,p,protein,5\n"
    data = read(text)
    np.testing.assert_array_equal(data.to_frame("rna"), [[1, np.nan], [2, 4]])
    assert data.to_frame("protein").to_dict() == {"p": {"a": 5}}
    assert data.metadata.to_dict("list") == {"group": ["x", "y"]}
    repeats = text + "c,x,g,rna,1\nc,x,g,rna,2\n"
    with pytest.raises(fc.InputError, match="'c' has several values of 'g'"):
        read(repeats)
    assert list(read(repeats, drop="c").samples) == ["a", "b"]


REFUSED = {
    "salmon's output for one sample": "Name~Length~EffectiveLength~TPM~NumReads\nt1~9~8~1.5~3\nt2~9~8~2~4\n",
    "kallisto's output for one sample": "target_id~length~eff_length~est_counts~tpm\nt1~9~8~1.5~3\n"
    "t2~9~8~2~4\n",
    "STAR's output for one sample": "N_unmapped~5~5~5\ng~1~0~1\nh~2~0~2\n",
    "MetaPhlAn's output for one sample": "#mpa_v4\n#SampleID~Metaphlan_Analysis\n#clade_name~NCBI_tax_id~"
    "relative_abundance~additional_species\nk__B~2~100.0~\nk__B|p__F~2|7~100.0~\n",
    "DIA-NN's main report in long form": "Run~Protein.Group~Precursor.Id~Precursor.Quantity\na~P~g~1\n"
    "b~P~g~2\n",
    "long form, with a row for each 'mouse' and 'lipid'": "mouse,lipid,level\na,g,1\na,h,2\nb,g,3\nb,h,4\n",
    "no table of values": "#METABOLOMICS WORKBENCH\nMS:MS_RESULTS_FILE~x.txt\n#END\n",
    "on line 4 has 2 cells": "# made up\nid,g,h\na,1,2\nb,3\nc,4,5\nd,6,7\n",
    "'x' in row 'b' on line 4": "id,g,h\n\na,1,2\nb,x,4\nc,4,5\n",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_others_are_refused_as_what_they_are(read, cause):
    with pytest.raises(fc.InputError, match=cause):
        read(REFUSED[cause], samples_in="rows")


def test_atac_peaks(tmp_path):
    (tmp_path / "matrix.mtx").write_text(
        "%%MatrixMarket matrix coordinate integer general\n2 2 4\n1 1 1\n1 2 2\n2 1 3\n2 2 4\n"
    )
    (tmp_path / "barcodes.tsv").write_text("a\nb\n")
    (tmp_path / "peaks.bed").write_text("# id=made up\nchr1\t10\t20\nchr1\t30\t45\n")
    data = fc.read_data(tmp_path)
    assert_table(data, features=["chr1:10-20", "chr1:30-45"])
    assert list(data["data"].feature_metadata["end"]) == [20, 45]


def test_olink_parquet_with_a_protein_on_two_panels(tmp_path):
    table = {
        "SampleID": list("abab"),
        "OlinkID": ["OID1"] * 2 + ["OID2"] * 2,
        "Assay": "IL6",
        "NPX": [1, 2, 3, 4],
    }
    pd.DataFrame(table).astype({"SampleID": "category"}).to_parquet(tmp_path / "npx.parquet")
    assert_table(fc.read_data(tmp_path / "npx.parquet"), features=["IL6_OID1", "IL6_OID2"])
