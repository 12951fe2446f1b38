from sklearn.utils.estimator_checks import parametrize_with_checks

from distml.catalog import ESTIMATORS, resolve


@parametrize_with_checks([resolve(name)() for name in ESTIMATORS])
def test_follows_scikit_learn_conventions(estimator, check):
    check(estimator)
