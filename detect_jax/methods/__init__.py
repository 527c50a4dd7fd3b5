"""Test generators and analyses. Each has one folder, and none imports another."""
