"""Classification of tracks as drone, bird, airplane or helicopter, by appearance and motion."""
