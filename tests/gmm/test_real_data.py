import tarfile

import timit


def test_the_timit_pipeline_beats_maximum_likelihood_on_unseen_speakers(
    real_data, tmp_path, capsys
):
    with tarfile.open(real_data / "timit-sample" / "timit-sample.tar.xz") as archive:
        archive.extractall(tmp_path / "corpus", filter="data")
    timit.main([str(tmp_path / "corpus"), str(tmp_path / "frames")])
    table = [line.split("|")[1:-1] for line in capsys.readouterr().out.splitlines() if "%" in line]
    errors = {row[0].strip(): [float(c.strip(" %")) for c in row if "%" in c] for row in table}
    assert errors["Large-margin GMM"][0] < errors["Maximum-likelihood GMM"][0] < 60
    assert errors["Large-margin GMM"][1] < errors["Large-margin GMM"][0]
    assert errors["Large-margin HMM"][3] < 0.85 * errors["Maximum-likelihood HMM"][3]
