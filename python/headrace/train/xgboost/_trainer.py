"""The trainer for XGBoost."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import xgboost

from headrace.data import _checks
from headrace.runtime import _job, _membership, _scratch
from headrace.train import Checkpoint, DataConfig, Result, RunConfig, ScalingConfig
from headrace.train._trees import _recipe
from headrace.train._trees._table import Source
from headrace.train.data_parallel_trainer import DataParallelTrainer
from headrace.train.xgboost import _loop
from headrace.train.xgboost._callback import RayTrainReportCallback
from headrace.train.xgboost._config import XGBoostConfig

_SAMPLE_ROWS = 200_000
_ROLES = ("weight", "base_margin", "label_lower_bound", "label_upper_bound")
_OPTIONS = ("missing", "enable_categorical", "feature_types", "feature_weights", "max_bin")
_NOT_MEANS = ("auc", "ams", "cox", "map", "ndcg", "pre")  # how these metrics' names start


class XGBoostTrainer(DataParallelTrainer):
    """Grows one XGBoost model from the rows of all its workers.

    Given `params` and `label_column`, it streams `datasets["train"]` into a quantised matrix and
    evaluates every dataset each round. Further keywords go to `xgboost.train`. Above `sample_rows`
    rows the bins come from a sample of that size, unless it is None. With `external_memory` the
    matrix is kept on disk.

    Given `train_loop_per_worker` instead, it runs that function inside XGBoost's collective.

    >>> from headrace.train import RunConfig, ScalingConfig
    >>> from headrace.train.xgboost import XGBoostTrainer
    >>> rows = headrace.data.from_items([{"x": x, "y": x >= 50} for x in range(100)])
    >>> result = XGBoostTrainer(
    ...     params={"objective": "binary:logistic", "eval_metric": "error"},
    ...     label_column="y",
    ...     datasets={"train": rows},
    ...     scaling_config=ScalingConfig(num_workers=2),
    ...     run_config=RunConfig(storage_path="runs"),
    ... ).fit()
    >>> result.metrics, XGBoostTrainer.get_model(result.checkpoint).feature_names
    ({'train-error': 0.0}, ['x'])
    """

    def __init__(
        self,
        train_loop_per_worker: Callable[[], Any] | Callable[[dict[str, Any]], Any] | None = None,
        *,
        train_loop_config: dict[str, Any] | None = None,
        xgboost_config: XGBoostConfig | None = None,
        scaling_config: ScalingConfig | None = None,
        run_config: RunConfig | None = None,
        datasets: Mapping[str, Any] | None = None,
        dataset_config: DataConfig | None = None,
        resume_from_checkpoint: Checkpoint | None = None,
        metadata: dict[str, Any] | None = None,
        validation_config: None = None,
        preprocessor: Any = None,
        label_column: str | Sequence[str] | None = None,
        params: Mapping[str, Any] | None = None,
        num_boost_round: int | None = None,
        dmatrix_params: Mapping[str, Mapping[str, Any]] | None = None,
        sample_rows: int | None = _SAMPLE_ROWS,
        external_memory: bool = False,
        **train_kwargs: Any,
    ) -> None:
        self._external_loop = None
        if train_loop_per_worker is not None:
            _recipe.refuse_beside_loop(
                label_column=label_column,
                params=params,
                num_boost_round=num_boost_round,
                dmatrix_params=dmatrix_params,
                sample_rows=None if sample_rows == _SAMPLE_ROWS else True,
                external_memory=external_memory or None,
                **train_kwargs,
            )
        else:
            _recipe.refuse_config(train_loop_config)
            sources = _recipe.sources(datasets, label_column, dmatrix_params, _ROLES, _OPTIONS)
            ours = ("dtrain", "evals", "evals_result")
            recipe = _recipe.Recipe(
                sources,
                _params(params, sources, getattr(scaling_config, "num_workers", 1)),
                _recipe.rounds(num_boost_round),
                _recipe.train_kwargs(
                    train_kwargs, xgboost.train, ours, RayTrainReportCallback, run_config
                ),
            )
            if sample_rows is not None:
                sample_rows = _checks.integer("sample_rows", sample_rows, 1)
            if external_memory and not _loop.uses_bins(recipe.params):
                raise ValueError("external_memory needs trees grown by tree_method='hist'.")
            loop = functools.partial(_loop.train, recipe, sample_rows)
            self._external_loop = loop if external_memory else None
            train_loop_per_worker = functools.partial(loop, None)
            dataset_config = dataset_config or _recipe.default_data_config(_has_means(recipe))
        super().__init__(
            train_loop_per_worker,
            train_loop_config=train_loop_config,
            backend_config=xgboost_config or XGBoostConfig(),
            scaling_config=scaling_config,
            run_config=run_config,
            datasets=datasets,
            dataset_config=dataset_config,
            resume_from_checkpoint=resume_from_checkpoint,
            metadata=metadata,
            validation_config=validation_config,
            preprocessor=preprocessor,
        )
        self._data_config = _recipe.keeping_every_row(self._data_config)

    def fit(self) -> Result:
        """Trains, as `DataParallelTrainer.fit` does."""
        if self._external_loop is None:
            return super().fit()
        if _membership.on_ray():
            self.train_loop_per_worker = functools.partial(_in_own_folder, self._external_loop)
            return super().fit()
        # The driver owns the folder, because a worker that is killed cannot remove it.
        _job.current()
        with _scratch.temporary_folder("xgboost-") as folder:
            self.train_loop_per_worker = functools.partial(self._external_loop, folder)
            return super().fit()

    @classmethod
    def get_model(cls, checkpoint: Checkpoint) -> xgboost.Booster:
        """Loads the model in a checkpoint of this trainer, or of `RayTrainReportCallback`."""
        return RayTrainReportCallback.get_model(checkpoint)


def _in_own_folder(loop: Callable[[str], None]) -> None:
    with _scratch.temporary_folder("xgboost-") as folder:
        loop(folder)


def _params(
    given: Mapping[str, Any] | None, sources: Sequence[Source], workers: int
) -> dict[str, Any]:
    params = dict(given or {})
    # With gblinear each rank would fit weights of its own, and XGBoost would not say so.
    for key, value in (("booster", "gblinear"), ("tree_method", "exact")):
        if workers > 1 and params.get(key) == value:
            raise ValueError(f"With {key}={value!r}, XGBoost can train on only one worker.")
    for source in sources:
        if "-" in source.name:
            raise ValueError(f"XGBoost does not allow '-' in a dataset's name: {source.name!r}.")
        bins = source.options.get("max_bin")  # the booster and all its matrices must agree
        if bins is not None and params.setdefault("max_bin", bins) != bins:
            raise ValueError(f"max_bin is given as both {params['max_bin']} and {bins}.")
    return params


def _has_means(recipe: _recipe.Recipe) -> bool:
    metrics = recipe.params.get("eval_metric") or []
    names = [metrics] if isinstance(metrics, str) else metrics
    return not (
        any(name.startswith(_NOT_MEANS) for name in names)
        or str(recipe.params.get("objective")).startswith(("rank:", "survival:cox"))
        or recipe.train_kwargs.get("custom_metric")
    )
