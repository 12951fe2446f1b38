from sklearn.utils.estimator_checks import parametrize_with_checks

from distml.catalog import ESTIMATORS, resolve

ROW_ORDER_CHECKS = ("check_methods_sample_order_invariance", "check_methods_subset_invariance")
QUICKER = {"AutoClassifier": {"learners": "gmm", "n_folds": 2}}
CHECKED = [resolve(name)(**QUICKER.get(name, {})) for name in ESTIMATORS]


def excused(estimator):
    if type(estimator).__name__ != "LargeMarginHMM":
        return {}
    return dict.fromkeys(ROW_ORDER_CHECKS, "a sequence's rows are decoded together")


@parametrize_with_checks(CHECKED, expected_failed_checks=excused)
def test_follows_scikit_learn_conventions(estimator, check):
    check(estimator)
