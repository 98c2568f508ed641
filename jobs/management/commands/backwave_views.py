from argparse import ArgumentParser
from dataclasses import asdict

from jobs import monitor, operations
from jobs.filters.saved import PAGE_OPTIONS
from jobs.management.job_parsers import Subparser
from jobs.management.operator_command import OperatorCommand, Options, actor, add_audit_options
from jobs.management.terminal import table


class Command(OperatorCommand):
    help = "List, save, rename and delete the dashboard's saved views."

    def add_arguments(self, parser: ArgumentParser) -> None:
        group = parser.add_subparsers(dest="subcommand", required=True, parser_class=Subparser)
        group.add_parser("list", help="List the views.")
        save = group.add_parser("save", help="Save a view, in place of any of that name.")
        rename = group.add_parser("rename", help="Rename a view.")
        delete = group.add_parser("delete", help="Delete a view.")
        for each in (save, rename, delete):
            each.add_argument("name")
            add_audit_options(each)
        save.add_argument("--filter", default="", help="A query string: 'label=billing'.")
        save.add_argument("--page", choices=PAGE_OPTIONS, default="jobs")
        rename.add_argument("new_name")

    def run_command(self, options: Options) -> None:
        if (subcommand := options["subcommand"]) == "list":
            views = monitor.list_views()
            text = table(["NAME", "PAGE", "FILTER"], ([v.name, v.page, v.filter] for v in views))
            self.write_result(
                options, {"results": [*map(asdict, views)]}, text if views else "No views."
            )
            return
        name, audit = options["name"], {"actor": actor(options), "reason": options["reason"]}
        if subcommand == "save":
            changed = operations.save_view(name, options["filter"], page=options["page"], **audit)
        elif subcommand == "rename":
            changed = operations.rename_view(name, options["new_name"], **audit)
        else:
            changed = operations.delete_view(name, **audit)
        unchanged = "No view has that name." if subcommand == "delete" else "Nothing changed."
        self.write_result(
            options, {"changed": changed}, f"{subcommand.title()}d." if changed else unchanged
        )
