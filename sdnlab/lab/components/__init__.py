"""What labs are built from: the stage, the player, and Panel's widgets in the labs' style."""
