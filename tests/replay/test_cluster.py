"""Dask, on real worker processes."""

import os
import signal
import socket

import numpy as np
import pytest

import ope
import ope_datasets
from reading import run

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", protocol="tcp", **options
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("parts")
    frame = ope_datasets.generate(ope_datasets.Logistic(3, 2), 8000, "contextual", timed=True)
    for index, part in enumerate(frame.iter_slices(2000)):
        part.write_parquet(path / f"part-{index}.parquet")
    return path


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"horizon": "2x"},
        {"order": "shuffle", "features": "x*", "warm_start": 0.1, "delay": 5, "sensitivity": 2},
    ],
)
def test_the_numbers_are_those_of_a_local_run(client, folder, options):
    assert run(folder, scheduler=client, **options) == run(folder, **options)


@pytest.mark.parametrize("form", ["frame", "csv"])
def test_sources_that_are_not_parquet(client, tmp_path, form):
    source = ope_datasets.generate("bernoulli", 3000)
    if form == "csv":
        source.write_csv(source := tmp_path / "log.csv")
    assert run(source, scheduler=client.scheduler.address) == run(source)


def test_a_worker_killed_halfway_changes_nothing(client, folder, tmp_path):
    marker, home = tmp_path / "killed", os.getpid()

    class Doomed:
        """Uniform play, which takes its worker down once."""

        def start(self, setup):
            self.shares = np.full(setup.n_actions, 1 / setup.n_actions)

        def probabilities(self, decision, rng):
            if decision.step == 200 and os.getpid() != home and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return self.shares

        def update(self, feedback):
            pass

    options = {"policies": ["ucb1", Doomed()], "replicates": 4}
    spread = run(folder, scheduler=client, **options)
    assert marker.exists()
    assert spread["results"] == run(folder, **options)["results"]


def test_a_local_cluster_is_started_on_request(folder):
    assert run(folder, ["ucb1"], scheduler="local") == run(folder, ["ucb1"])


def test_an_unreachable_scheduler(folder):
    with socket.socket() as reserved:  # bound and not listening, so it refuses
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(ope.SettingError, match="Cannot reach a Dask scheduler"):
            run(folder, scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")


def test_adaptive_dr_is_that_of_a_local_run(client, folder):
    policies = ["uniform", lambda rows: np.where(rows["x0"] > 0, "0", "1")]
    options = {"estimators": ["adaptive-dr"], "features": "x*", "benchmark": "best-model"}
    assert run(folder, policies, scheduler=client, **options) == run(folder, policies, **options)
