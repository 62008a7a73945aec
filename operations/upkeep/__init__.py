"""What an operator does to a running cluster between edits. Each can be interrupted and run again."""
