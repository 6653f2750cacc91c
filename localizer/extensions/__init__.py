"""Optional features of the daemon. Each is an `Extension`, and none imports the service."""
