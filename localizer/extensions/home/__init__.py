"""The home-automation formats: ESPresense in, Home Assistant out."""
