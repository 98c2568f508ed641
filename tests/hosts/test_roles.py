import pytest
from django.contrib.auth.models import Group, Permission
from django.core.management import CommandError, call_command

pytestmark = pytest.mark.django_db

OURS = Permission.objects.filter(content_type__app_label="backwave")


def granted(name):
    return set(Group.objects.get(name=name).permissions.values_list("codename", flat=True))


@pytest.mark.smoke
def test_the_roles_divide_the_permissions_and_leave_a_hosts_groups_alone():
    Group.objects.create(name="admin")
    call_command("backwave_roles")
    everything = set(OURS.values_list("codename", flat=True))
    assert granted("Backwave viewer") == {"view_job"}
    developer = everything - {"view_sensitive_data", "edit_job", "erase_job"}
    assert granted("Backwave developer") == developer
    assert granted("Backwave operator") == developer - {"view_errors"}
    assert granted("Backwave admin") == everything - {"view_errors"}
    assert granted("admin") == set()


def test_a_second_run_restores_and_removes_nothing():
    call_command("backwave_roles")
    Group.objects.get(name="Backwave viewer").permissions.set(OURS.filter(codename="view_audit"))
    call_command("backwave_roles")
    assert granted("Backwave viewer") == {"view_job", "view_audit"}
    assert Group.objects.count() == 4


def test_a_missing_permission_makes_no_group():
    OURS.filter(codename="view_audit").delete()
    with pytest.raises(CommandError, match="Run migrate"):
        call_command("backwave_roles")
    assert not Group.objects.exists()
