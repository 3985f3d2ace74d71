tandem_library(model FOLDERS model model/families LINK PUBLIC tandem_ops)
