"""Write scikit-learn's digits to chunked HDF5, and train on two Dask worker processes."""

import dask
from lmnn_common import through_hdf5
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import distml

if __name__ == "__main__":
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    classifiers = {"Euclidean": distml.KNeighborsClassifier(), "Learned": distml.LMNNClassifier()}
    with (
        through_hdf5((X, y), (X_test, y_test)) as (train, test),
        distml.open_cluster(workers=2),
        dask.config.set({"distml.partition-rows": 700}),  # so that both workers have a share
    ):
        for name, classifier in classifiers.items():
            model = make_pipeline(distml.StandardScaler(), classifier).fit(train.X, train.y)
            print(f"{name} test error: {1 - model.score(test.X, test.y):.2%}")
