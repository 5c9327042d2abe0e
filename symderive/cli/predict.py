"""`symderive predict`."""

import click

from symderive.cli.options import check_destinations, deliver, note
from symderive.cli.table_options import table_options


@click.command(short_help="Predict new rows with a saved fit.")
@click.argument("saved", metavar="FIT.json")
@click.argument("data")
@click.option("-o", "--output", metavar="FILE", help="Write to this file.")
@table_options
def predict(saved: str, data: str, output: str | None, encoding: str | None, decimal: str | None) -> None:
    """Write CSV with one prediction for each row of DATA, and each class's probability.

    DATA is a CSV or TSV file, or - for standard input. Its columns are matched by name.

    \b
      symderive train softmax iris.csv --target species -o fit.json
      symderive predict fit.json new_flowers.csv
    """
    from symderive.training.predictions import predict_table
    from symderive.training.saving import load_fit
    from symderive.training.tables.reading import read_table

    check_destinations([output], [saved, data])
    fit = load_fit(saved)
    categories = [category.name for category in fit.feature_map.categories]
    predictions = predict_table(fit, read_table(data, encoding=encoding, decimal=decimal, as_text=categories))
    deliver(predictions.csv, output)
    for message in predictions.notes:
        note(message)
