"""Writes the examples' data: `python examples/make_data.py`. The constants are the answers planted in them."""

import csv
from datetime import datetime
from pathlib import Path

import numpy as np
import xlsxwriter
from scipy.spatial.transform import Rotation

DATA = Path(__file__).parent / "data"
WEIGHTS = np.array([2, -1.5, 0, 0])
SPARSE = np.bincount([3, 17, 31], [1.5, -2, 1], 40)
AMPLITUDE, RATE = 2.5, 0.4
SIGNAL = np.array([1 + 0.5j, -0.5j, 0.8, -1 + 1j])
NETWORK = {
    "W": np.array([[1, -0.5], [0.5, 1], [0, 0.8], [-0.7, 0]]),
    "c": np.array([0.3, -0.2]),
    "v": np.array([1.5, -1]),
}


def numbers(name, values):
    np.savetxt(DATA / f"{name}.csv", values, "%.10g", ",")


def table(name, header, rows):
    with open(DATA / f"{name}.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def workbook(name, **sheets):
    with xlsxwriter.Workbook(DATA / f"{name}.xlsx") as book:
        book.set_properties({"created": datetime(2020, 1, 1)})  # So that the same data give the same file.
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for k, row in enumerate(rows):
                sheet.write_row(k, 0, row)


def regression(rng):
    A = rng.normal(size=(80, 4)).round(2)
    b = rng.normal(A @ WEIGHTS, 0.1).round(3)
    outliers = b + np.where(np.arange(80) % 5 == 0, rng.uniform(5, 15, 80), 0).round(3)
    numbers("A", A)
    numbers("b", b)
    numbers("b_outliers", outliers)
    numbers("classes", np.sign(rng.normal(A @ WEIGHTS, 1.5)))
    numbers("b_network", (np.tanh(A @ NETWORK["W"] + NETWORK["c"]) @ NETWORK["v"]).round(4))


def matrices(rng):
    wide = rng.normal(size=(20, 40)).round(1)
    numbers("A_wide", wide)
    numbers("b_wide", wide @ SPARSE)
    numbers("A_rank5", rng.integers(-3, 4, (20, 5)) @ rng.integers(-3, 4, (5, 12)))
    probes = rng.normal(size=(32, 4)) + 1j * rng.normal(size=(32, 4))
    np.save(DATA / "A_complex.npy", probes)
    numbers("magnitudes", np.abs(probes @ SIGNAL))


def samples(rng):
    t = np.arange(30) / 4
    clean = AMPLITUDE * np.exp(-RATE * t)
    table("decay", ["t", "y"], zip(t, rng.normal(clean, 0.05).round(3)))
    table("decay_outliers", ["t", "y"], zip(t, (clean + (np.arange(30) % 10 == 4)).round(10)))
    numbers("sample", rng.gamma(3, 0.5, 12).round(3))


def graph(rng):
    """A ring with chords, each edge listed both ways. One chord has too few replies to be used."""
    edges = [(k, (k + 1) % 10, rng.integers(2, 6)) for k in range(10)] + [(0, 5, 1), (1, 4, 3), (2, 8, 2)]
    table("edges", ["tail", "head", "replies"], edges + [(head, tail, replies) for tail, head, replies in edges])


def decisions(rng):
    np.save(DATA / "transitions.npy", rng.dirichlet(np.full(6, 0.5), (3, 6)))
    numbers("rewards", rng.random((3, 6)).round(2))


def scene(rng):
    """Four cameras see the same 15 points, without noise. The files of cameras and points hold rough guesses."""
    poses = rng.normal([0, 0, 0, 0, 0, -6], 0.4, (4, 6))
    cameras, points = np.c_[poses, np.tile([500, -0.1, 0.02], (4, 1))], rng.normal(size=(15, 3))
    camera, point = np.indices((4, 15)).reshape(2, -1)
    c = cameras[camera]
    P = Rotation.from_rotvec(c[:, :3]).apply(points[point]) + c[:, 3:6]
    p = -P[:, :2] / P[:, 2:]
    r2 = np.sum(p**2, axis=1)
    pixels = p.T * c[:, 6] * (1 + c[:, 7] * r2 + c[:, 8] * r2**2)
    table("sightings", ["camera", "point", "x", "y"], zip(camera, point, *pixels.round(2)))
    numbers("cameras", rng.normal(cameras, 0.01).round(3))
    numbers("points", rng.normal(points, 0.05).round(3))


def planning(rng):
    plants, shops = ["Leeds", "Derby", "Bristol"], ["York", "Bath", "Oxford", "Chester"]
    routes = [(p, s, rng.integers(2, 10)) for p in plants for s in shops if (p, s) != ("Leeds", "Bath")]
    table("plants", ["plant", "capacity", "rent"], zip(plants, [350, 400, 300], [900, 1200, 700]))
    table("shops", ["shop", "demand"], zip(shops, [180, 120, 220, 130]))
    table("routes", ["plant", "shop", "cost"], routes)
    people = ["Ana", "Ben", "Chen", "Dara"]
    table("hours", ["person", "design", "build", "test", "write"], zip(people, *rng.integers(2, 12, (4, 4))))
    workbook(
        "diet",
        foods=[
            ["food", "price", "most", "energy", "protein", "calcium"],
            ["oats", 0.3, 4, 110, 4, 2],
            ["chicken", 2.4, 3, 205, 32, 12],
            ["eggs", 1.3, 2, 160, 13, 54],
            ["milk", 0.9, 8, 160, 8, 285],
            ["pie", 2.0, 2, 420, 4, 22],
            ["beans", 1.9, 2, 260, 14, 80],
        ],
        needs=[["nutrient", "least"], ["energy", 2000], ["protein", 55], ["calcium", 800]],
    )
    workbook(
        "生产计划",
        产品=[["产品", "成本", "工时", "仓储费", "期初库存"], ["桌子", 120, 3, 6, 10], ["椅子", 45, 1, 3, 30]],
        月份=[["月份", "可用工时"], ["一月", 300], ["二月", 240], ["三月", 300], ["四月", 290]],
        需求=[["产品", "一月", "二月", "三月", "四月"], ["桌子", 40, 50, 70, 60], ["椅子", 100, 120, 150, 140]],
    )


if __name__ == "__main__":
    DATA.mkdir(exist_ok=True)
    for write in (regression, matrices, samples, graph, decisions, scene, planning):
        write(np.random.default_rng(0))
