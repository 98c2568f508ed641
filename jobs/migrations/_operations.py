"""Operations that migrations share. Released ones import them, so their effect is fixed."""

from typing import Any

from django.db import migrations
from django.db.migrations.state import ProjectState


class AddIndexWithoutBlocking(migrations.AddIndex):
    """On PostgreSQL, writers go on while the index is built. It needs ``atomic = False``."""

    def database_forwards(
        self, app_label: str, schema_editor: Any, from_state: ProjectState, to_state: ProjectState
    ) -> None:
        if schema_editor.connection.vendor != "postgresql":
            super().database_forwards(app_label, schema_editor, from_state, to_state)
            return
        model = to_state.apps.get_model(app_label, self.model_name)
        if self.allow_migrate_model(schema_editor.connection.alias, model):
            # An interrupted build leaves an invalid index behind.
            schema_editor.remove_index(model, self.index, concurrently=True)
            schema_editor.add_index(model, self.index, concurrently=True)


class RemoveIndexWithoutBlocking(migrations.RemoveIndex):
    """On PostgreSQL, writers go on while the index is dropped. It needs ``atomic = False``."""

    def database_forwards(
        self, app_label: str, schema_editor: Any, from_state: ProjectState, to_state: ProjectState
    ) -> None:
        model = from_state.apps.get_model(app_label, self.model_name)
        if schema_editor.connection.vendor != "postgresql":
            super().database_forwards(app_label, schema_editor, from_state, to_state)
        elif self.allow_migrate_model(schema_editor.connection.alias, model):
            index = from_state.models[app_label, self.model_name_lower].get_index_by_name(self.name)
            schema_editor.remove_index(model, index, concurrently=True)
