"""What holds for all examples. The answer of each is checked by the test that bears its name."""

import re
from pathlib import Path

import pytest
from examples.gallery import FOLDER, PATHS, answer

PROVEN, LOCAL = ("optimal",), ("locally_optimal",)
# A sum of squares that reaches 0 is proven least even where the model is not convex.
EITHER = PROVEN + LOCAL
GROUPS = [
    ("lp", PROVEN, "production slack lad laplace minimax epigraph lad_lasso relax_l0 relax_binary svm_l1"),
    ("lp", PROVEN, "shortest_path closeness sampled_feasibility bellman_lp quantile"),
    ("lp", PROVEN, "transport diet assignment facility_location production_plan"),
    ("least_squares", PROVEN, "linear_ls underdetermined nonnegative_ls ridge sketched_ls randomised_svd cur"),
    ("least_squares", PROVEN, "steepest_descent exact_line_search"),
    ("least_squares", LOCAL, "nonlinear_ls decay gauss_newton levenberg_marquardt neural_network bundle_adjustment"),
    ("least_squares", EITHER, "rosenbrock newton"),
    ("convex", PROVEN, "huber logistic logistic_l2 finite_sum energy"),
    ("convex", PROVEN, "lasso lasso_ball lasso_noise splitting sqrt_lasso mixed_loss_lasso elastic_net group_lasso"),
    ("convex", PROVEN, "sparse_group_lasso huber_group transform_l1 fused_lasso ridge_ball simplex_ls poisson_l1"),
    ("convex", PROVEN, "lasso_holdout logistic_l1 multinomial svm_hard svm_soft svm_hinge"),
    ("convex", PROVEN, "precision_mle graphical_lasso precision_fit robust_pca matrix_completion sampled_product"),
    ("convex", PROVEN, "relax_equality relax_lower_bound relax_rank sphere_sdp phaselift phaselift_rank cryo_em_sdp"),
    ("convex", PROVEN, "rof rof_deblur tv_l1 tv_inpainting"),
    ("convex", PROVEN, "wavelet_denoise wavelet_deblur wavelet_analysis wavelet_synthesis wavelet_balanced"),
    ("nonlinear", LOCAL, "general_form nonlinear_lad nonlinear_minimax likelihood mle_gaussian mle_gamma"),
    ("nonlinear", LOCAL, "tukey student_t local_global"),
]
EXPECTED = {name: (kind, statuses) for kind, statuses, names in GROUPS for name in names.split()}
SEARCHED = {name for name, path in PATHS.items() if path.parent.name == "nonconvex"}  # Their own tests say what holds.


@pytest.mark.parametrize("name", sorted(PATHS.keys() - SEARCHED))
def test_the_class_and_the_status(name):
    kind, statuses = EXPECTED[name]
    assert answer(name).to_dict()["class"] == kind
    assert answer(name).status in statuses


def test_every_example_has_a_check_of_its_answer():
    tests = "".join(path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("test_*.py"))
    assert PATHS.keys() - set(re.findall(r"^def test_(\w+)\(", tests, re.MULTILINE)) == set()
    assert len(PATHS) == len(list(FOLDER.rglob("*.opt"))), "two examples share a name"


def test_the_index_lists_every_example():
    links = re.findall(r"\((\S+\.opt)\)", (FOLDER / "README.md").read_text(encoding="utf-8"))
    assert {FOLDER / link for link in links} == set(PATHS.values())
