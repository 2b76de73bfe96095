"""What a lab is given: strokes, files, models and the bundled examples."""
