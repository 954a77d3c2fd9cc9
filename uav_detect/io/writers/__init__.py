"""Result files, annotated video and evidence."""
