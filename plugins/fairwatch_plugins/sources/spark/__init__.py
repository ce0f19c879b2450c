"""Any table or path that Spark reads. The cluster counts the rows, and only the counts come back."""

from collections.abc import Iterator
from importlib.util import find_spec

from fairwatch.plugin import Batch, Cursor, Engine, InputError, Json, Source, SourceContext, hookimpl
from fairwatch_plugins.sources.spark.options import SparkOptions


class SparkSource(Source):
    name = "spark"
    summary = "A table or path that Spark reads, counted on the cluster or through Spark Connect."
    options_type = SparkOptions
    options: SparkOptions

    def __init__(self, options: SparkOptions, context: SourceContext) -> None:
        super().__init__(options, context)
        if find_spec("pyspark") is None:
            raise InputError("the spark source needs PySpark: pip install 'fairwatch[spark]'")

    def engine(self) -> Engine:
        from fairwatch_plugins.sources.spark.engine import SparkEngine

        return SparkEngine(self.options, self.context.base)

    def read(self, cursor: Cursor) -> Iterator[Batch]:
        raise InputError("the spark source gives counts and no rows, so it serves only a monitor that pushes down")

    def identity(self) -> Json:
        options = self.options
        rows = options.model_dump(mode="json", include={"table", "path", "format", "cursor"})
        return {**rows, "cluster": options.cluster, "query": " ".join((options.query or "").split())}


@hookimpl
def fairwatch_sources() -> list[type[Source]]:
    return [SparkSource]
