"""The models with subscripts that the tests share: the built-ins, and more from papers."""

from pathlib import Path

from symderive.models import path_of

BUILT_IN = "multi_head_attention batch_norm conv2d lstm cnn rnn word2vec multiclass_svm gaussian gpt"
PAPERS = {path.stem: path for path in sorted(Path(__file__).with_name("papers").glob("*.model"))}
NETWORKS = {name: path_of(name) for name in BUILT_IN.split()} | PAPERS
