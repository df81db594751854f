"""A model version in Python: predicting, evaluating, exporting and storing it."""

import html
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack, overload

from logitserve.evaluation.options import EvaluationOptions
from logitserve.exceptions import emit_warning
from logitserve.interop.options import ExportOptions
from logitserve.keywords import (
    EvaluationKeywords,
    ExportKeywords,
    FilePath,
    IndexedFrame,
    PredictKeywords,
    RecalibrationKeywords,
    SourceKeywords,
    TableSource,
    WriteKeywords,
    document_options,
)
from logitserve.messages import Message, Notifier, OptionFormatter, OptionGroup, format_keywords
from logitserve.model.artifact import ModelArtifact
from logitserve.model.coefficients import compute_coefficients
from logitserve.model.predictor import Predictor
from logitserve.options import PredictOptions, parse_options
from logitserve.store.publishing import Publication, RegressionCheck, compute_version, publish_version
from logitserve.store.versions import Directory, Store
from logitserve.tables.options import SourceOptions, WriteOptions
from logitserve.training.options import RecalibrationOptions

if TYPE_CHECKING:
    import polars as pl

    from logitserve.evaluation.results import Evaluation
    from logitserve.interop.classifier import LogitserveClassifier
    from logitserve.scoring.table_scoring import ScoringSummary


class _PredictKeywords(PredictKeywords, SourceKeywords): ...


class _ScoreKeywords(PredictKeywords, SourceKeywords, WriteKeywords): ...


class _EvaluateKeywords(EvaluationKeywords, SourceKeywords): ...


class _RecalibrateKeywords(RecalibrationKeywords, SourceKeywords): ...


class Model:
    """One version of a model, from `train` or `load_model`."""

    def __init__(
        self,
        artifact: ModelArtifact,
        version: str,
        files: Mapping[str, bytes],
        store: Store,
        find_regressions: RegressionCheck | None = None,
    ) -> None:
        self.artifact = artifact
        self.version = version
        self._files = files
        self._store = store
        self._find_regressions = find_regressions

    def __repr__(self) -> str:
        return f"<logitserve.Model {self.name} {self.version}>"

    def _repr_html_(self) -> str:
        """A frame keeps the card's styles apart from the notebook's."""
        style = "width: 100%; height: 40em; border: 0"
        return f'<iframe sandbox title="Model card" style="{style}" srcdoc="{html.escape(self.card)}"></iframe>'

    @property
    def name(self) -> str:
        return self.artifact.name

    @property
    def classes(self) -> list[str]:
        return list(self.artifact.classes)

    @property
    def threshold(self) -> float | None:
        return self.artifact.threshold

    @property
    def features(self) -> list[dict[str, Any]]:
        return [feature.model_dump(mode="json") for feature in self.artifact.features]

    @property
    def metrics(self) -> dict[str, dict[str, float]]:
        """Held-out metrics, each with the `low` and `high` of its 95% interval."""
        return {name: estimate.model_dump() for name, estimate in self.artifact.metrics.items()}

    @property
    def provenance(self) -> dict[str, str | None]:
        return self.artifact.provenance.model_dump()

    @property
    def coefficients(self) -> list[dict[str, Any]]:
        return [coefficient.model_dump() for coefficient in compute_coefficients(self.artifact)]

    @property
    def effects(self) -> list[dict[str, Any]]:
        from logitserve.model.effects import compute_effects

        return [effect.model_dump(by_alias=True) for effect in compute_effects(self.artifact)]

    @property
    def estimator(self) -> LogitserveClassifier:
        """The model as a fitted scikit-learn classifier, as `estimator.joblib` holds it."""
        from logitserve.interop.classifier import LogitserveClassifier

        return LogitserveClassifier(self.artifact)

    @property
    def card(self) -> str:
        """The model card, as HTML."""
        return self._files.get("report.html", b"").decode()

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.artifact)

    @overload
    def predict[Frame: IndexedFrame](  # type: ignore[overload-overlap]  # pandas exports Arrow data too.
        self, table: Frame, *, notify: Notifier = ..., **options: Unpack[_PredictKeywords]
    ) -> Frame: ...

    @overload
    def predict(
        self, table: TableSource, *, notify: Notifier = ..., **options: Unpack[_PredictKeywords]
    ) -> pl.DataFrame: ...

    @document_options(PredictOptions, SourceOptions)
    def predict(
        self, table: TableSource, *, notify: Notifier = emit_warning, **options: Unpack[_PredictKeywords]
    ) -> object:
        """The columns that `logitserve score` adds, as the same kind of DataFrame; polars for a path."""
        from logitserve.scoring.table_scoring import score_frame

        predict_options, read_options = parse_options(options, PredictOptions, SourceOptions)
        return score_frame(table, self._predictor, predict_options, read_options, notify)

    @document_options(PredictOptions, SourceOptions, WriteOptions)
    def score(
        self,
        table: TableSource,
        output: FilePath | None,
        *,
        notify: Notifier = emit_warning,
        format_options: OptionFormatter = format_keywords,
        **options: Unpack[_ScoreKeywords],
    ) -> ScoringSummary:
        """Stream `table` with its predictions to the file `output`, or to standard output for None."""
        from logitserve.scoring.table_scoring import score_file

        predicting, reading, writing = parse_options(options, PredictOptions, SourceOptions, WriteOptions)
        return score_file(table, output, self._predictor, predicting, reading, notify, format_options, writing)

    @document_options(EvaluationOptions, SourceOptions)
    def evaluate(
        self, table: TableSource, *, notify: Notifier = emit_warning, **options: Unpack[_EvaluateKeywords]
    ) -> dict[str, Any]:
        """What `logitserve evaluate --json` gives."""
        return self.compute_evaluation(table, notify=notify, **options).model_dump(mode="json")

    @document_options(EvaluationOptions, SourceOptions)
    def compute_evaluation(
        self,
        table: TableSource,
        *,
        notify: Notifier = emit_warning,
        format_options: OptionFormatter = format_keywords,
        format_recalibration: OptionFormatter | None = None,
        **options: Unpack[_EvaluateKeywords],
    ) -> Evaluation:
        """As `evaluate`, as an object. `against` is a version in the store that this model came from.

        `format_recalibration` writes the command that a note suggests; by default, a call of `recalibrate`.
        """
        from logitserve.evaluation.evaluate import evaluate_table
        from logitserve.evaluation.evaluation_summary import suggest_recalibration

        evaluating, reading = parse_options(options, EvaluationOptions, SourceOptions)
        other = None if evaluating.against is None else self._store.load(self.name, evaluating.against)
        against = None if other is None else (other.model, other.version)
        evaluation = evaluate_table(
            table, self.artifact, self.version, evaluating, reading, notify, against, format_options
        )
        evaluation = suggest_recalibration(evaluation, options, format_recalibration or _format_recalibration_call)
        if evaluating.report is not None:
            from logitserve.reports.evaluation_page import render_report
            from logitserve.tables.output import open_output

            with open_output(str(evaluating.report), table) as file:
                file.write(render_report(evaluation, format_options, self.artifact).encode())
        return evaluation

    @document_options(RecalibrationOptions, SourceOptions)
    def recalibrate(
        self,
        table: TableSource,
        *,
        notify: Notifier = emit_warning,
        format_options: OptionFormatter = format_keywords,
        **options: Unpack[_RecalibrateKeywords],
    ) -> Model:
        """Return a new version whose log-odds fit the labels of `table`. Nothing is stored until its `save`."""
        from logitserve.training.recalibration.pipeline import recalibrate_model

        recalibrating, reading = parse_options(options, RecalibrationOptions, SourceOptions)
        result = recalibrate_model(table, self.artifact, self.version, recalibrating, reading, format_options)
        for warning in result.warnings:
            notify(Message(warning))
        inherited = {name: content for name, content in self._files.items() if name == "config.toml"}
        return Model(result.artifact, compute_version(result.artifact), result.files | inherited, self._store)

    @document_options(ExportOptions)
    def export(self, *, notify: Notifier = emit_warning, **options: Unpack[ExportKeywords]) -> str:
        """The model as one SQL query over `table`, in `dialect`; or, with `format="table"`, as CSV."""
        from logitserve.interop.sql.export import export_sql
        from logitserve.interop.table_export import export_table

        (exporting,) = parse_options(options, ExportOptions)
        if exporting.format == "table":
            return export_table(self.artifact)
        return export_sql(self.artifact, self.version, exporting, notify)

    def save(self, models_directory: Directory = None, *, promote: bool = True, note: str | None = None) -> str:
        """Store this version, by default in the store that it came from, and return it.

        If it cannot safely replace the served version, it is not promoted, and a warning says why. `note` is kept
        with the promotion. If the store has a version that differs only in its time and provenance, this model
        becomes that version.
        """
        publication = self.publish(models_directory, promote=promote, note=note)
        if publication.blockers:
            emit_warning(publication.describe_blockers())
        return publication.version

    def publish(
        self, models_directory: Directory = None, *, promote: bool = True, note: str | None = None
    ) -> Publication:
        """As `save`, with the outcome as data."""
        store = self._store if models_directory is None else Store.from_directory(models_directory)
        publication = publish_version(
            store, self.artifact, self._files, promote=promote, note=note, find_regressions=self._find_regressions
        )
        stored = publication.stored
        self.artifact, self.version, self._files = stored.model, stored.version, stored.read_files()
        return publication


def _format_recalibration_call(options: OptionGroup) -> str:
    return f"model.recalibrate({', '.join(filter(None, ['table', format_keywords(options)]))})"


def load_model(name: str, version: str | None = None, models_directory: Directory = None) -> Model:
    """A stored version; by default the served one."""
    store = Store.from_directory(models_directory)
    stored = store.load(name, version)
    return Model(stored.model, stored.version, stored.read_files(), store)
