"""Samplers' files and objects, and the command line."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesavg as ba
from bayesavg.cli import run


def write_stan(folder, name, log_lik, warmup=0):
    for number, chain in enumerate(log_lik.astype(float), 1):
        names = [f"log_lik.{i + 1}" for i in range(chain.shape[1])]
        lines = [
            "# stan_version_major = 2",
            f"# model = {name}_model",
            "# method = sample (Default)",
        ]
        lines += [
            f"#     num_warmup = {2 * warmup}",
            f"#     save_warmup = {str(warmup > 0).lower()}",
        ]
        lines += ["#     thin = 2", f"# id = {number}", "# data", "#   file = data.json"]
        lines += [",".join(["lp__,accept_stat__,m.1.1,m.2.1,m.1.2,m.2.2", *names])]
        rows = [",".join(map(str, [0, 1, 11, 21, 12, 22, *row])) for row in chain.tolist()]
        lines += [
            *rows[:warmup],
            "# Adaptation terminated",
            *rows,
            "# ",
            "#  Elapsed Time: 1 seconds",
        ]
        (folder / f"{name}_{number}.csv").write_text("\n".join(lines) + "\n")


def write_coda(folder, log_lik, index="CODAindex.txt", chain="CODAchain{}.txt"):
    length, count = log_lik.shape[1:]
    names = ["deviance", *(f"loglik[{i + 1}]" for i in range(count))]
    entries = (f"{name}\t{i * length + 1}\t{(i + 1) * length}\r\n" for i, name in enumerate(names))
    (folder / index).write_text("".join(entries))
    if "index" in index:  # What JAGS adds when pD is monitored.
        (folder / index.replace("index", "index0")).write_text("pD 1 2\n")
        (folder / chain.format(0)).write_text("1 0.5\n2 0.7\n")
    for number, draws in enumerate(log_lik.astype(float), 1):
        values = np.append(-2 * draws.sum(axis=1), draws.T)
        steps = np.tile(np.arange(1001, 1001 + length), count + 1)
        np.savetxt(folder / chain.format(number), np.column_stack([steps, values]), ["%d", "%.17g"])


def command(capsys, *words):
    assert run(["compare", *map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_cmdstan(tmp_path, regressions):
    write_stan(tmp_path, "m", regressions["linear"], warmup=7)
    found = ba.read_draws(tmp_path / "m_*.csv")
    assert (found["log_lik"] == regressions["linear"]).all()
    assert found["m"][0, 0].tolist() == [[11, 12], [21, 22]]
    text = (tmp_path / "m_4.csv").read_text()
    (tmp_path / "m_4.csv").write_text(text[: len(text) // 2])
    with pytest.raises(ba.InputError, match=r"m_4.csv.* cut short"):
        ba.loo(tmp_path / "m_*.csv")
    (tmp_path / "m_4.csv").write_text("\n".join(text.splitlines()[:100]))
    with pytest.raises(ba.InputError, match="equal lengths"):
        ba.loo(tmp_path / "m_*.csv")
    with pytest.raises(ba.InputError, match="Did you mean 'log_lik'"):
        ba.loo(tmp_path / "m_1.csv", variable="loglik")


@pytest.mark.parametrize(
    "names",
    [("CODAindex.txt", "CODAchain{}.txt"), ("codaIndex.txt", "coda{}.txt"), ("m.ind", "m{}.out")],
)
def test_coda(tmp_path, regressions, names):
    write_coda(tmp_path, regressions["linear"], *names)
    found = ba.read_draws(tmp_path / names[0])
    assert (found["loglik"] == regressions["linear"]).all()
    assert ba.dic(deviance=found["deviance"]).p == pytest.approx(ba.dic(tmp_path / names[0]).p)
    (tmp_path / names[1].format(2)).write_text("1 0.5\n")
    with pytest.raises(ba.InputError, match="has 1 lines"):
        ba.loo(tmp_path / names[0])


def test_tables_of_draws(tmp_path, regressions):
    log_lik = regressions["linear"].astype(float)
    table = pd.DataFrame(log_lik.reshape(1000, 30), columns=[f"log_lik[{i}]" for i in range(1, 31)])
    labelled = table.assign(**{".chain": np.repeat([1, 2, 3, 4], 250), "sigma": 1.0})
    labelled[sorted(labelled)].to_csv(tmp_path / "a.csv", sep=";", decimal=",")
    assert ba.loo(tmp_path / "a.csv").pointwise == pytest.approx(ba.loo(log_lik).pointwise)
    table.set_axis([f"V{i}" for i in range(30)], axis=1).to_csv(tmp_path / "b.csv")
    np.savetxt(tmp_path / "c.csv", table, delimiter=",")
    for name in ("b.csv", "c.csv"):
        assert ba.loo(tmp_path / name, 1).elpd == pytest.approx(ba.loo(log_lik, 1).elpd)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_trace_from_pymc_in_each_form(folder):
    import arviz
    import xarray

    path = folder / "pymc_line.nc"
    with xarray.open_datatree(path) as tree:
        y, x = tree["observed_data"]["y"].values, np.linspace(-1, 1, 12)
        precision = np.linalg.inv(25 * (1 + np.outer(x, x)) + 0.49 * np.eye(12))
        exact = stats.norm.logpdf(
            precision @ y / precision.diagonal(), 0, precision.diagonal() ** -0.5
        )
        score, variable = ba.loo(path), tree["log_likelihood"]["y"]
        assert score.elpd == pytest.approx(exact.sum(), abs=3 * score.monte_carlo_error)
        assert score.by_observation.index[3] == "s3"
        eager = {"data.load": "eager"} if arviz.__version__.startswith("0.") else {}
        with arviz.rc_context(eager):
            sources = [tree, tree["log_likelihood"], variable.T, arviz.from_netcdf(path)]
        assert all(ba.loo(source).by_observation.equals(score.by_observation) for source in sources)
        assert ba.loo(variable.stack(sample=["chain", "draw"]), 1).elpd == ba.loo(tree, 1).elpd
        result = ba.compare({"line": tree, "level": folder / "pymc_level.nc"})
        assert result.draws().shape == (400, 12)
        assert ba.check(tree).leave_one_out
        assert ba.divergence(tree, path).table.index.tolist() == ["a", "b"]
        with pytest.raises(ba.InputError, match="compute_log_likelihood"):
            ba.loo(tree.drop_nodes("log_likelihood"))


def test_the_command_reads_a_model_from_each_kind_of_file(tmp_path, regressions, capsys):
    write_stan(tmp_path, "linear", regressions["linear"])
    write_coda(tmp_path, regressions["quadratic"], "quadratic_index.txt", "quadratic_chain{}.txt")
    np.savez(tmp_path / "cosine.npz", log_lik=regressions["cosine"], other=[1])
    files, expected = sorted(tmp_path.iterdir()), ba.compare(regressions)
    found = command(capsys, *files, "--table", tmp_path / "t.md", "--plot", tmp_path / "p.svg")
    assert found["weights"] == pytest.approx(expected.weights.to_dict())
    assert "quadratic" in (tmp_path / "t.md").read_text()
    assert "quadratic" in (tmp_path / "p.svg").read_text()
    with pytest.raises(ba.InputError, match="predictive"):
        ba.compare({"linear": tmp_path / "linear_*.csv"}).draws()
    named = command(capsys, f"a={tmp_path}/linear_*.csv", f"b={files[0]}", "--fixed-weights", "3,1")
    assert named["weights"] == {"a": 0.75, "b": 0.25}


def test_the_command_on_a_table_of_densities_and_on_traces(folder, tmp_path, capsys):
    table = pd.read_csv(folder / "pointwise.csv").assign(remark="site 4")
    table.rename_axis("row").to_csv(tmp_path / "numbered.csv")
    expected = {"m1": 0.7608739025, "m2": 0.2391260975, "m3": 0}
    assert command(capsys, tmp_path / "numbered.csv")["weights"] == pytest.approx(expected)
    found = command(capsys, folder / "pymc_line.nc", folder / "pymc_level.nc", "--check")
    assert found["weights"]["pymc_line"] == 1
    assert len(found["checks"]["pymc_level"]["pit"]) == 12


def test_the_command_on_regressions(frame, tmp_path, capsys):
    frame.to_csv(tmp_path / "data.csv")
    found = command(capsys, tmp_path / "data.csv", "--formula", "y ~ a", "--formula", "y ~ b")
    assert found["weights"] == pytest.approx(ba.stack(["y ~ a", "y ~ b"], frame).weights.to_dict())
    (fit := ba.fit("y ~ a + b", frame)).save(tmp_path / "fit.bma")
    found = command(capsys, tmp_path / "fit.bma", "--folds", 3)["scores"]["fit"]
    assert found["elpd"] == pytest.approx(ba.cross_validate(fit, folds=3).elpd)
    assert "stepwise AIC" in found["table"]


@pytest.mark.parametrize("suffix", ["nc", "npy", "npz", "csv", "bma"])
@pytest.mark.parametrize("content", [None, b"", b"PK\x03\x04 not a file of draws\n\xff"])
def test_the_command_refuses_a_broken_file(tmp_path, capsys, suffix, content):
    if content is not None:
        (tmp_path / f"broken.{suffix}").write_bytes(content)
    assert run(["compare", str(tmp_path / f"broken.{suffix}")]) == 2
    assert "broken" in capsys.readouterr().err


@pytest.mark.parametrize("module", ["xarray", "h5netcdf", "h5py"])
def test_a_missing_part_of_the_netcdf_extra_is_named(module, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / "trace.nc").touch()
    with pytest.raises(ba.InputError, match="netCDF needs an extra"):
        ba.loo(tmp_path / "trace.nc")
