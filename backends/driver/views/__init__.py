"""The numbers behind a result's pictures. Only `keeping` runs with a solve; the rest waits until one is asked for."""
