"""Makes a small data set, exports it, and trains and tests a scikit-learn model on its splits."""

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import balanced_accuracy_score

import gridtrial

study = gridtrial.study("sps-dataset", set={"sample.count": 16})
gridtrial.export(study, out="dataset", overwrite=True)
train, test = (pd.read_parquet(f"dataset/{split}.parquet") for split in ("train", "test"))

features = list(train.filter(regex="^(cyber|timeout)_"))
model = HistGradientBoostingClassifier(max_iter=30, random_state=1).fit(train[features], train.label_attack)
print(f"balanced accuracy {balanced_accuracy_score(test.label_attack, model.predict(test[features])):.3f}")
