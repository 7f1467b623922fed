"""The same rows from local processes, from any executor, and from a Dask cluster that loses a worker."""

import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

import plainopt as po
from plainopt.command import main

WAVY = "param c; var x, y; minimize sin(3x) + cos(2y) + 0.1 ((x - c)^2 + y^2)"


def timeless(sweep):
    return [row | {"seconds": 0} for row in sweep.to_list()]


def test_rows_keep_their_order_and_their_seeds():
    model, swept = po.parse(WAVY), {"c": np.linspace(-3, 3, 21)}
    alone = timeless(model.sweep(swept, seed=5, starts=2))
    assert timeless(model.sweep(swept, seed=5, starts=2, workers=2)) == alone
    with ThreadPoolExecutor(3) as threads:
        assert timeless(model.sweep(swept, seed=5, starts=2, executor=threads)) == alone
    assert timeless(model.sweep(swept, seed=6, starts=2)) != alone


def test_a_model_built_in_python_travels():
    m = po.Model()
    goods = m.set("goods", ["甲", "乙"])
    x, price = m.var("x", goods, lower=0), m.param("price", {"甲": 1, "乙": 2}, goods)
    deep = x["甲"]
    for _ in range(1500):
        deep = po.abs(deep) + x["乙"] / 1500
    m.minimize(po.sum_squares(x - price) + po.norm1(x))
    m.show("deep", deep)
    prices = [{"乙": k, "甲": 2 * k} for k in range(1, 6)]
    sweep = m.sweep({"price": prices}, workers=2)
    assert np.array([result[x] for result in sweep]) == pytest.approx(np.outer(range(1, 6), [2, 1]) - 0.5)
    assert sweep["deep"] == pytest.approx(sweep["x"] @ [1, 1])


def test_a_fit_keeps_its_error_bars_and_files_their_folder(tmp_path, monkeypatch):
    for folder in ("one", "two"):  # The workers stay from one sweep to the next.
        (tmp_path / folder).mkdir()
        monkeypatch.chdir(tmp_path / folder)
        np.savetxt("y.txt", y := np.arange(5.0) * len(os.listdir(tmp_path)))
        text = 'param y = read("y.txt"); param s; var a; minimize sum_squares(a - s * y)'
        sweep = po.parse(text).sweep({"s": [1, 2, 3]}, workers=2)
        assert [result.stderr["a"] for result in sweep] == pytest.approx(np.arange(1, 4) * y.std(ddof=1) / 5**0.5)


def test_starts_are_shared_among_workers():
    model, calls = po.parse(WAVY), []

    class Counting(ThreadPoolExecutor):
        def submit(self, *arguments):
            calls.append(super().submit(*arguments))
            return calls[-1]

    alone = model.solve({"c": 1}, starts=12).to_dict() | {"seconds": 0}
    assert len(alone["minima"]) > 2
    assert model.solve({"c": 1}, starts=12, workers=2).to_dict() | {"seconds": 0} == alone
    with Counting(2) as threads:
        assert model.solve({"c": 1}, starts=12, executor=threads, workers=2).to_dict() | {"seconds": 0} == alone
    assert sum(len(call.result()) for call in calls) == 12


def test_shared_data_travel_once_with_each_chunk():
    sent = []

    class Weighing(ThreadPoolExecutor):
        def submit(self, task, inner, arguments, *rest):
            sent.append(len(arguments[0]))
            return super().submit(task, inner, arguments, *rest)

    b = np.random.default_rng(0).normal(size=10_000)
    with Weighing(2) as threads:
        model = po.parse("param b; param c; var x; minimize sum_squares(x - c * b)")
        sweep = model.sweep({"c": range(1, 101)}, {"b": b}, executor=threads, workers=2)
    assert sweep["x"] == pytest.approx(np.arange(1, 101) * b.mean())
    assert sum(sent) < 15 * b.nbytes


def test_a_cluster_that_loses_a_worker_gives_every_row(tmp_path, capsys):
    from distributed import Client

    (model := tmp_path / "wavy.opt").write_text(WAVY)
    file, local = tmp_path / "scheduler.json", ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    local += ["--no-dashboard", "--scheduler-file", str(file)]
    arguments = [str(model), "--sweep", "c=linspace(-3, 3, 240)", "--starts", "3", "--json"]
    with ExitStack() as stack:

        def started(*words):
            command = [sys.executable, "-m", "dask", *words, *local]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        started("scheduler", "--port", "0")
        workers = [started("worker", "--no-nanny", "--nthreads", "1", "--name", str(k)) for k in "ab"]
        client = stack.enter_context(Client(scheduler_file=str(file), timeout=60, set_as_default=False))
        client.wait_for_workers(2, 60)
        busy = []

        def end_one():
            deadline = time.monotonic() + 60
            while not (len(tasks := client.processing()) == 2 and all(tasks.values())) and time.monotonic() < deadline:
                time.sleep(0.01)
            busy.extend(tasks.values())
            workers[0].kill()

        (killer := threading.Thread(target=end_one)).start()
        assert main([*arguments, "--scheduler", client.scheduler.address]) == 0
        killer.join()
        assert all(busy)
        assert len(client.nthreads()) == 1
    spread = json.loads(capsys.readouterr().out)
    assert main(arguments) == 0
    alone = json.loads(capsys.readouterr().out)
    assert len(spread) == 240
    assert [row | {"seconds": 0} for row in spread] == [row | {"seconds": 0} for row in alone]
