"""One self-contained page that shows whether a model helped."""
