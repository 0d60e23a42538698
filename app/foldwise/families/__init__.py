"""The model types. A new one is a file in this package and a line in `FAMILIES`."""

from foldwise.engines.base import Family
from foldwise.families.additive import Additive
from foldwise.families.elastic_net import ElasticNet, Lasso
from foldwise.families.linear import Linear
from foldwise.families.linear_svm import LinearSVM
from foldwise.families.logistic import Logistic
from foldwise.families.ridge import Ridge
from foldwise.families.svm import SVM
from foldwise.families.svr import SVR
from foldwise.families.tweedie import Gamma, Poisson, TweedieFamily

FAMILIES: dict[str, Family] = {
    "linear": Linear(),
    "ridge": Ridge(),
    "lasso": Lasso(),
    "elastic_net": ElasticNet(),
    "poisson": Poisson(),
    "gamma": Gamma(),
    "tweedie": TweedieFamily(),
    "logistic": Logistic(),
    "linear_svm": LinearSVM(),
    "svm": SVM(),
    "svr": SVR(),
    "additive": Additive(),
}
