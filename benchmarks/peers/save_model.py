"""Write `model.joblib` from an intercept and slopes, with whichever scikit-learn a peer has."""

import json
import sys

import joblib
import numpy as np
from sklearn.linear_model import LogisticRegression

intercept, *slopes = json.loads(sys.argv[1])
model = LogisticRegression().fit(np.eye(2, len(slopes)), ["benign", "malignant"])
model.intercept_, model.coef_ = np.array([intercept]), np.array([slopes])
joblib.dump(model, "model.joblib")
