import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import symderive
from symderive.sklearn import Classifier, Regressor


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        Classifier(),
        Classifier("focal", l2=0.01),
        Classifier("hinge", l2=0.01),
        Regressor(),
        Regressor("poisson", l2=0.01),
    ],
    ids=repr,
)
def test_scikit_learns_own_checks_pass(estimator):
    check_estimator(estimator)


def test_a_search_over_a_pipeline_agrees_with_scikit_learns_own_model():
    X, y = load_iris(return_X_y=True)
    labels, rows = np.array(["a", "b", "c"])[y], 120  # in each training fold
    ours = GridSearchCV(
        make_pipeline(StandardScaler(), Classifier()), {"classifier__l2": [0.01, 1]}, scoring="neg_log_loss"
    )
    peer = make_pipeline(StandardScaler(), LogisticRegression(solver="newton-cholesky", tol=1e-10))
    theirs = GridSearchCV(peer, {"logisticregression__C": [100 / rows, 1 / rows]}, scoring="neg_log_loss")
    scores = [search.fit(X, labels).cv_results_["mean_test_score"] for search in (ours, theirs)]
    np.testing.assert_allclose(*scores, rtol=1e-6)
    assert ours.best_params_ == {"classifier__l2": 0.01}
    assert set(ours.predict(X)) == {"a", "b", "c"}


def test_bind_gives_an_input_its_column():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"years": rng.uniform(1, 5, 100), "age": rng.normal(size=100)})
    y = rng.poisson(X.years * np.exp(0.5 * X.age))
    text = "x: Input[D]; t: Input; y: Count; w: Param[D]; b: Param; yhat = t*exp(w @ x + b); loss = yhat - y*log(yhat)"
    peer = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10).fit(X[["age"]], y / X.years, X.years)
    for column in ("years", 0):
        ours = symderive.sklearn.Regressor(symderive.parse(text), bind={"t": column}).fit(X, y)
        np.testing.assert_allclose(ours.predict(X), X.years * peer.predict(X[["age"]]), rtol=1e-6)


def test_the_wrong_kind_of_model_is_refused():
    with pytest.raises(symderive.SymderiveError, match="Regressor"):
        Classifier("linear").fit([[0], [1]], [0, 1])
