"""The statements of Hadjisavvas, Lara, Marcavillaca and Vuong, and of the r/t theorem, with our constants."""
