"""`symderive derive`."""

from pathlib import Path

import click

from symderive.cli.options import assignments, check_destinations, console, degrees, load_model, model_options
from symderive.models import default_degree
from symderive.render.formats import FORMATS, for_file

HIGHEST_DEGREE = 1000


@click.command(short_help="Derive a model's gradients step by step, with every step checked.")
@click.argument("model")
@click.option("--format", "form", type=click.Choice(list(FORMATS), False), help="The format.  [default: latex]")
@click.option("-o", "--output", metavar="FILE", help="Write a whole document: .tex, .pdf, .md, .html, .txt, .json.")
@click.option("--expand", metavar="D=4,K=3", help="Also write every entry out, at these sizes.")
@click.option("--hessian", is_flag=True, help="Add the second derivative at the score, and convexity.")
@click.option("--degree", metavar="M", help="Add the polynomial feature map of this degree.")
@model_options
def derive(
    model: str,
    form: str | None,
    output: str | None,
    expand: str | None,
    hessian: bool,
    degree: str | None,
    settings: tuple[str, ...],
    loss: str | None,
) -> None:
    """Derive the gradients of MODEL, a built-in's name or a path. Every step is checked.

    LaTeX on standard output is a fragment to paste, and needs amsmath and amssymb. The name `overview` gives the
    single-layer models in one table.

    \b
      symderive derive softmax --format text
      symderive derive softmax --expand D=4,K=3 -o handout.pdf
      symderive derive softmax --loss "sum((yhat - y)**2)"
    """
    from symderive.derivation import derive

    output = None if output == "-" else output
    check_destinations([output], [model])
    if output:
        for_file(Path(output).suffix, form)  # refuse before the work, not after
    degree = degree or default_degree(model)
    derivation = derive(
        load_model(model, settings, loss) if settings or loss is not None else model,
        hessian=hessian,
        degree=max(degrees(degree, HIGHEST_DEGREE)) if degree else None,
        expand=None if expand is None else assignments(expand, "--expand"),
    )
    if output:
        derivation.save(output, form)
        click.echo(f"Wrote {output}", err=True)
    elif form == "text" and (terminal := console()).is_terminal:
        from symderive.render.text import renderable

        terminal.print(renderable(derivation, min(terminal.width, 100)), width=min(terminal.width, 100))
    else:
        click.echo(derivation.render(form or "latex"), nl=False)
