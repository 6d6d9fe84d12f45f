import json
import shlex
import signal
import subprocess
import sys

import pandas as pd
import pytest
from reference import DATA

import bayesavg as ba
from bayesavg.cli import run

FORMULA = "log(SO2) ~ temp + log(mfgfirms) + log(popn) + wind + precip + raindays"
COMMAND = [sys.executable, "-m", "bayesavg"]


@pytest.fixture
def command(capsys):
    def call(text):
        status = run(shlex.split(text))
        return status, *capsys.readouterr()

    return call


def test_the_demo(command):
    status, out, _ = command(f"fit usair '{FORMULA}' --prior 'g(41)' --model-prior uniform")
    assert status == 0
    for value in ["0.9755", "0.7190", "0.2757", "0.7654", "0.5994", "0.3104"]:
        assert value in out


def test_every_result_matches_the_library(command, tmp_path):
    data = ba.dataset("usair")
    data[:2].to_csv(tmp_path / "new.csv")
    options = (
        "--always temp --together precip,raindays --exclusive 'log(popn) + log(mfgfirms)' "
        "--weights popn --max-size 3 --level 0.9 --conditional --models 2 --any-of wind,precip "
        "--show bayes-factors,matched,joint,sizes,covariance,signs,best --all-of wind,precip "
        f"--combination wind=1,temp=-2 --predict {tmp_path / 'new.csv'} --of observation --draws 3"
    )
    fit = ba.fit(
        FORMULA,
        data,
        always="temp",
        together=["precip", "raindays"],
        exclusive=["log(popn)", "log(mfgfirms)"],
        weights="popn",
        max_size=3,
    )
    result = json.loads(command(f"fit usair '{FORMULA}' {options} --json")[1])
    assert result["inclusion"] == fit.inclusion.to_dict()
    assert result["coefficients"] == fit.coefficients(0.9, True).to_dict("index")
    assert result["matched"] == fit.bayes_factors(matched=True).to_dict("index")
    assert result["draws"] == fit.draws(3).to_dict("records")
    any_of = fit.probability(any_of=["wind", "precip"])
    assert result["hypotheses"][any_of.statement]["bayes_factor"] == any_of.bayes_factor
    expected = fit.predict(data[:2], "observation", level=0.9).assign(
        log_density=fit.log_density(data[:2])
    )
    assert result["predictions"] == expected.to_dict("records")
    status, out, _ = command(f"fit usair '{FORMULA}' {options}")
    assert status == 0
    assert all(title in out for title in ["Joint inclusion", "Single models", "Posterior draws"])


def test_several_formulas(command):
    result = json.loads(command("fit usair 'SO2 ~ temp' 'SO2 ~ wind + popn' --json")[1])
    assert result["n_models"] == 2
    assert result["inclusion"]["temp"] + result["inclusion"]["wind"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fit nowhere.csv 'y ~ .'", "nowhere.csv"),
        ("fit usair 'SO2 ~ tmp'", "'temp'"),
        ("fit usair 'SO2 ~ .' --prior flat", "zellner-siow"),
        ("fit usair 'SO2 ~ .' --max-size many", "many"),
        ("fit usair 'SO2 ~ .' --show plots", "joint"),
        ("fit usair 'SO2 ~ .' --combination temp", "a=1,b=-1"),
        ("fit usair 'SO2 ~ .' --bogus", "--bogus"),
        ("fit usair", "FORMULA"),
    ],
)
def test_bad_input_exits_with_2(command, text, message):
    status, out, err = command(text)
    assert (status, out) == (2, "")
    assert message in err


def test_a_formula_cannot_run_code(command, tmp_path):
    marker = tmp_path / "ran"
    for call in [
        f"I(open('{marker}', 'w'))",
        f"I(__import__('os').mkdir('{marker}'))",
        f"np.save('{marker}', temp)",
    ]:
        assert command(f'fit usair "SO2 ~ {call}"')[0] == 2
    assert not list(tmp_path.iterdir())


def test_standard_input_and_notices():
    rows = "y,a\n1,2\n2,5\n,1\n4,7\n3,3\n7,9\n"
    done = subprocess.run(
        [*COMMAND, "fit", "-", "y ~ a", "--json"], input=rows, capture_output=True, text=True
    )
    assert json.loads(done.stdout)["rows"] == 5
    assert "Dropped 1 of 6" in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_progress_is_shown_and_ctrl_c_stops_the_search():
    arguments = [*COMMAND, "fit", "fls_growth", "y ~ .", "--search", "exact"]
    with subprocess.Popen(
        arguments,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert any(line.endswith(" left\n") for line in process.stderr)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
            assert process.stderr.read() == "Interrupted.\n"
        finally:
            process.kill()


def test_survival_from_the_command_line(command, tmp_path):
    data = pd.read_csv(DATA / "veteran.csv")
    data[:2].to_csv(tmp_path / "new.csv", index=False)
    formula = "Surv(time, status) ~ karno + age + strata(trt)"
    fit = ba.fit(formula, data, family="cox", ties="breslow", sample_size=50)
    text = (
        f"fit {DATA / 'veteran.csv'} '{formula}' --family cox --ties breslow --sample-size 50 "
        f"--show ratios --level 0.9 --predict {tmp_path / 'new.csv'} --survival 30,100"
    )
    result = json.loads(command(f"{text} --json")[1])
    assert result["ratios"] == fit.ratios(0.9).to_dict("index")
    curves = fit.survival(data[:2], [30, 100], 0.9)
    assert [row["upper"] for row in result["survival"]] == curves["upper"].to_list()
    assert "hazard ratio" in command(text)[1]


def test_parts_of_a_fit_from_the_command_line(command):
    fit = ba.fit(FORMULA, "usair").given("precip", "wind").best_model("median")
    options = "--given precip --without wind --single median --json"
    result = json.loads(command(f"fit usair '{FORMULA}' {options}")[1])
    assert result["coefficients"] == fit.coefficients().to_dict("index")
