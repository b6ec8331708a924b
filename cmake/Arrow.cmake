# Defines headrace::arrow: Arrow's core, compute, S3 and Parquet libraries. They are those in
# HEADRACE_PYARROW_DIR, or in the pyarrow wheel of Python_EXECUTABLE if that is given, and otherwise
# those that find_package finds. The installed package uses this file too.

if(TARGET headrace::arrow)
  return()
endif()
add_library(headrace::arrow INTERFACE IMPORTED GLOBAL)

if(Python_EXECUTABLE AND NOT DEFINED HEADRACE_PYARROW_DIR)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import pyarrow; print(pyarrow.__path__[0], end='')"
    OUTPUT_VARIABLE HEADRACE_PYARROW_DIR
    ERROR_QUIET)
endif()

if(HEADRACE_PYARROW_DIR)
  # The wheel has only versioned names, such as libarrow.so.2700.
  file(GLOB HEADRACE_WHEEL_LIBRARIES "${HEADRACE_PYARROW_DIR}/libarrow.so.*"
       "${HEADRACE_PYARROW_DIR}/libarrow_compute.so.*"
       "${HEADRACE_PYARROW_DIR}/libarrow_s3.so.*" "${HEADRACE_PYARROW_DIR}/libparquet.so.*")
endif()

if(HEADRACE_WHEEL_LIBRARIES)
  target_include_directories(headrace::arrow INTERFACE "${HEADRACE_PYARROW_DIR}/include")
  target_link_libraries(headrace::arrow INTERFACE ${HEADRACE_WHEEL_LIBRARIES})
else()
  foreach(package Arrow ArrowCompute Parquet)
    find_package(${package} REQUIRED GLOBAL)
  endforeach()
  # Older releases have S3 inside the core library.
  find_package(ArrowS3 QUIET GLOBAL)
  target_link_libraries(
    headrace::arrow INTERFACE Arrow::arrow_shared ArrowCompute::arrow_compute_shared
                              $<TARGET_NAME_IF_EXISTS:ArrowS3::arrow_s3_shared> Parquet::parquet_shared)
  # conda's Arrow needs the newer libstdc++ that lies beside it.
  target_link_directories(headrace::arrow INTERFACE "$<TARGET_FILE_DIR:Arrow::arrow_shared>")
endif()
