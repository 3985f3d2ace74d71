tandem_library(config FOLDERS app/config LINK PUBLIC tandem_exec tandem_hub tandem_model tandem_sampling)
tandem_library(http FOLDERS app/server/http LINK PUBLIC tandem_base PRIVATE Boost::headers)
add_subdirectory(server/webui)
tandem_library(server FOLDERS app/server app/server/anthropic app/server/llama app/server/openai
               LINK PUBLIC tandem_chat tandem_engine tandem_http PRIVATE OpenSSL::Crypto tandem_webui)
tandem_library(cli FOLDERS app/cli
               LINK PUBLIC tandem_checks tandem_cluster tandem_config tandem_cpu tandem_cuda tandem_server tandem_version)
tandem_program(tandem tandem_cuda_runtime)
