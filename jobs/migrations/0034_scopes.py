from django.db import migrations

import jobs.core.scope
import jobs.models.base


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0033_batch_index"),
    ]

    operations = [
        migrations.AddField(
            model_name="bulk",
            name="scope",
            field=jobs.models.base.ExactTextField(
                default=jobs.core.scope.scope_digest, max_length=32, null=True
            ),
        ),
        migrations.AddField(
            model_name="storedsearch",
            name="scope",
            field=jobs.models.base.ExactTextField(
                default=jobs.core.scope.scope_digest, max_length=32, null=True
            ),
        ),
    ]
