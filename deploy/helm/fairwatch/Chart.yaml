apiVersion: v2
name: fairwatch
description: Watches deployed models for unfairness, and pages only on evidence.
type: application
version: 0.1.0
appVersion: 0.1.0
