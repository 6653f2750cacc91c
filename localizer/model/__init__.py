"""What a radio reads at a distance, and the one learner of that. Network and tracking share it."""
