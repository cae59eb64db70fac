"""What the loop trains, one network each: its samples, its losses and its pictures."""
