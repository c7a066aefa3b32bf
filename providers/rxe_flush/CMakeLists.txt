# SPDX-License-Identifier: GPL-2.0-or-later
# To build it in rdma-core's tree, add this to the top CMakeLists.txt:
#   add_subdirectory(/path/to/providers/rxe_flush providers/rxe_flush)
string(REGEX MATCH "^[0-9]+" RDMA_CORE_RELEASE "${PACKAGE_VERSION}")
add_definitions("-DRDMA_CORE_RELEASE=${RDMA_CORE_RELEASE}" "-D_GNU_SOURCE")
include_directories("${CMAKE_CURRENT_SOURCE_DIR}/../../include")

rdma_provider(rxe_flush
  cq.c
  dm.c
  domain.c
  inspect.c
  mr.c
  note.c
  poll.c
  post_recv.c
  post_send.c
  qp.c
  qp_table.c
  rxe_flush.c
  seeded.c
  srq.c
  trace.c
  yield.c
)
