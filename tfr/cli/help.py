"""The layout of `--help`: flags in groups by purpose, the common ones first."""

import click

COMMON = "-o --column --split --shuffle --shard-size --max-error --destination --only-convert --for --append"
GROUPS = {
    "Common options": COMMON,
    "Input and columns": "--all --from-path -m --rows-at --category --like",
    "Splits, order and grouping": "--group-by --stratify --seed --dedup --dedup-by --record-per --order-by",
    "Output files": "--name --format -c --compression-level --batch-size --num-shards --index --tfds",
    "Adding and replacing": "--fail-on --ignore --restore --overwrite --force",
    "Cloud": "--only-upload --delete-after-upload -g --gcp-project-id --billing-project --bucket-location",
    "CSV and TSV (to correct a guess)": (
        "--header --header-rows --skip-rows --footer --no-footer --delimiter --quoting --quote --escape "
        "--trim --encoding --decimal"
    ),
    "Workers and disk": "--max-pool-size --chunksize --ray --temp-dir",
    "Other options": "--dry-run --json -q -v -h",
}


def write_group(
    title: str, flags: str, command: click.Command, ctx: click.Context, formatter: click.HelpFormatter
) -> None:
    """Write a section of the help. `flags` is a list with spaces; the command may lack some of them."""
    options = {flag: option for option in command.get_params(ctx) for flag in option.opts}
    found = [options[flag] for flag in flags.split() if flag in options]
    rows = [row for option in found if (row := option.get_help_record(ctx))]
    if rows:
        with formatter.section(title):
            formatter.write_dl(rows)


class GroupedCommand(click.Command):
    """A command with too many flags for one list."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, flags in GROUPS.items():
            write_group(title, flags, self, ctx, formatter)
