from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0022_limit_indexes"),
    ]

    operations = [
        migrations.AddField(
            model_name="indexversion",
            name="merged_below",
            field=models.BigIntegerField(null=True),
        ),
    ]
