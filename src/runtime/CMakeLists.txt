tandem_library(placement FOLDERS runtime/placement LINK PUBLIC tandem_base PRIVATE PkgConfig::pcre2)
tandem_library(exec FOLDERS runtime/plan runtime/exec LINK PUBLIC tandem_ops tandem_placement)
tandem_library(cluster FOLDERS runtime/cluster LINK PUBLIC tandem_exec tandem_model PRIVATE PkgConfig::xxhash)
add_subdirectory(cluster/runtime)
