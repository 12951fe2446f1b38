"""The six classifiers that the GASVM paper compares, each as a function of the training rows."""

import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import distml

COSTS = [1, 10, 100, 1000]
WIDTHS = [0.1, 0.5, 1, 2, 3, 5]

# The paper sets the plain SVM's width from "the k nearest neighbours", and does not give k.
WIDTH_NEIGHBORS = 10


def grid_search(widths):
    """scikit-learn's one-vs-rest SVC, tuned over the paper's costs and these kernel widths."""
    grid = {"estimator__C": COSTS, "estimator__gamma": [0.5 / width**2 for width in widths]}
    # Many tables are sorted, and folds taken in order would mislead the search.
    folds = StratifiedKFold(shuffle=True, random_state=0)
    return GridSearchCV(OneVsRestClassifier(SVC()), grid, cv=folds)


def nearest_neighbor(X, y):
    return distml.KNeighborsClassifier(1).fit(X, y)


def plain_svm(X, y):
    search = distml.NearestNeighbors(min(WIDTH_NEIGHBORS, len(X) - 1)).fit(X)
    return grid_search([np.mean(search.kneighbors()[0]) or 1.0]).fit(X, y)


def optimized_svm(X, y):
    return make_pipeline(StandardScaler(), grid_search(WIDTHS)).fit(X, y)


def megm_knn(X, y):
    return make_pipeline(distml.MEGM(max_samples=None), distml.KNeighborsClassifier(1)).fit(X, y)


def gasvm1(X, y):
    return distml.GASVM(n_landmarks=None).fit(X, y)


def gasvm2(X, y):
    return distml.GASVM(per_class=True, n_landmarks=None).fit(X, y)


METHODS = {
    "1-NN": nearest_neighbor,
    "SVM": plain_svm,
    "OSVM": optimized_svm,
    "MEGM-KNN": megm_knn,
    "GASVM1": gasvm1,
    "GASVM2": gasvm2,
}

# These are given a table's columns standardised, as in the paper. The others see to it themselves.
NEED_SCALING = ("1-NN", "SVM", "MEGM-KNN")
