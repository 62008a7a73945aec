"""The user's cloud-config, spelled as cloud-init would have read it."""

from typing import Any

# cloud-init reads YAML 1.1, where these are booleans. Pulumi hands them over as text, whether quoted or not.
_WORDS = {
    spelling: value
    for word, value in (("yes", True), ("on", True), ("no", False), ("off", False))
    for spelling in (word, word.title(), word.upper())
}
# Where its schema takes a boolean. Not a keyboard's `layout`, where `no` is Norwegian.
_FLAGS = {
    *("accept_host_key", "allow_public_ssh_keys", "append", "apt_pipelining", "apt_reboot_if_required", "apt_update"),
    *("apt_upgrade", "check", "clean", "cleanup", "command_required", "community_enabled", "condition", "console"),
    *("create_groups", "create_hostname_file", "defer", "diff", "disable_auto_attach", "disable_ec2_metadata"),
    *("disable_root", "emit_keys_to_console", "enabled", "exec", "expire", "force_install", "full", "locale"),
    *("grub_pc/install_devices_empty", "ignore_growroot_disabled", "install", "install_rsyslog", "ipv4_nat"),
    *("ipv6_nat", "license_accepted", "list_hosts", "lock_passwd", "manage_etc_hosts", "manage_resolv_conf"),
    *("no_create_home", "no_log_init", "no_ssh_fingerprints", "no_user_group", "overwrite", "package_update"),
    *("package_reboot_if_required", "package_upgrade", "prefer_fqdn_over_hostname", "preserve_hostname"),
    *("preserve_repositories", "preserve_sources_list", "remove_defaults", "resize_rootfs", "search_dns", "show_time"),
    *("ssh_deletekeys", "ssh_pwauth", "ssh_quiet_keygen", "ssh_redirect_user", "start_service", "sudo"),
    *("syntax_check", "system", "testing_enabled", "verify_commit", "gpgcheck", "rotate"),
}
KEYS = "ssh_authorized_keys"


def as_meant(config: dict[str, Any]) -> dict[str, Any]:
    """Also applied to a stored Plan, so that it still equals the one of its unchanged stack file."""
    meant: dict[str, Any] = _flagged(config)
    if meant.get(KEYS) in (None, ""):
        meant.pop(KEYS, None)
    elif type(meant[KEYS]) is str:  # not a Sealed, which may stand for a list
        meant[KEYS] = [line for line in meant[KEYS].splitlines() if line.strip()]
    return meant


def _flagged(value: Any, key: str = "", on_disk: bool = False) -> Any:
    if isinstance(value, dict):
        return {name: _flagged(each, name, on_disk or key == "disk_setup") for name, each in value.items()}
    if isinstance(value, list):
        return [_flagged(each) for each in value]
    is_flag = key.replace("-", "_") in _FLAGS or (on_disk and key == "layout")
    return _WORDS.get(value, value) if is_flag and isinstance(value, str) else value
