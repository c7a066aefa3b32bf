// SPDX-License-Identifier: GPL-2.0-only
/*
 * Build-time proof that the device's ABI agrees with the rxe provider's, and
 * with every value of the RDMA core's that the driver passes untranslated
 */

#include <linux/build_bug.h>
#include <rdma/ib_verbs.h>
#include <uapi/rdma/rdma_user_rxe.h>

#include <hw/rdma/rxe-flush-abi.h>
#include <uapi/rdma/rxe_flush-abi.h>

#define FIELD(our_type, ours, their_type, theirs) \
	(offsetof(struct our_type, ours) == offsetof(struct their_type, theirs))

#define RING(ours, theirs) FIELD(rxf_ring_header, ours, rxe_queue_buf, theirs)
#define SGE(ours, theirs) FIELD(rxf_sge, ours, rxe_sge, theirs)
#define SEND(ours, theirs) FIELD(rxf_send_wqe, ours, rxe_send_wqe, theirs)
#define WR(ours, theirs) SEND(ours, wr.wr.theirs)
#define RECV(ours, theirs) FIELD(rxf_recv_wqe, ours, rxe_recv_wqe, theirs)
#define CQE(ours, theirs) FIELD(rxf_cqe, ours, ib_uverbs_wc, theirs)

static_assert(sizeof(struct rxf_ring_header) ==
	      offsetof(struct rxe_queue_buf, data));
static_assert(RING(log_slot_size, log2_elem_size) &&
	      RING(index_mask, index_mask) && RING(producer, producer_index) &&
	      RING(consumer, consumer_index));
/* The provider must have no use for the word that the device writes */
static_assert(RING(busy, pad_3) &&
	      sizeof_field(struct rxf_ring_header, busy) <=
	      sizeof_field(struct rxe_queue_buf, pad_3));

static_assert(sizeof(struct rxf_sge) == sizeof(struct rxe_sge));
static_assert(SGE(addr, addr) && SGE(length, length) && SGE(lkey, lkey));

static_assert(sizeof(struct rxf_send_wqe) ==
	      offsetof(struct rxe_send_wqe, dma.sge));
static_assert(SEND(wr_id, wr.wr_id) && SEND(opcode, wr.opcode) &&
	      SEND(flags, wr.send_flags) && SEND(imm, wr.ex.imm_data) &&
	      SEND(invalidate_key, wr.ex.invalidate_rkey) &&
	      SEND(length, dma.length) && SEND(num_sge, dma.num_sge));
static_assert(WR(rdma.addr, rdma.remote_addr) && WR(rdma.rkey, rdma.rkey));
static_assert(WR(flush.addr, flush.remote_addr) && WR(flush.rkey, flush.rkey) &&
	      WR(flush.placement, flush.type) && WR(flush.level, flush.level));
static_assert(WR(atomic.addr, atomic.remote_addr) &&
	      WR(atomic.compare_add, atomic.compare_add) &&
	      WR(atomic.swap, atomic.swap) && WR(atomic.rkey, atomic.rkey));
static_assert(WR(ud.qpn, ud.remote_qpn) && WR(ud.qkey, ud.remote_qkey) &&
	      WR(ud.ah, ud.ah_num));
static_assert(WR(bind.addr, mw.addr) && WR(bind.length, mw.length) &&
	      WR(bind.mr_lkey, mw.mr_lkey) && WR(bind.old_rkey, mw.mw_rkey) &&
	      WR(bind.new_rkey, mw.rkey) && WR(bind.access, mw.access));

static_assert(sizeof(struct rxf_recv_wqe) ==
	      offsetof(struct rxe_recv_wqe, dma.sge));
static_assert(RECV(wr_id, wr_id) && RECV(num_sge, dma.num_sge));

static_assert(offsetof(struct rxf_cqe, smac) == sizeof(struct ib_uverbs_wc));
static_assert(CQE(wr_id, wr_id) && CQE(status, status) && CQE(opcode, opcode) &&
	      CQE(vendor_err, vendor_err) && CQE(byte_len, byte_len) &&
	      CQE(imm, ex.imm_data) && CQE(invalidated_key, ex.invalidate_rkey) &&
	      CQE(qpn, qp_num) && CQE(src_qpn, src_qp) && CQE(flags, wc_flags) &&
	      CQE(sl, sl) && CQE(port, port_num));

/* Both providers get these from the same code */
#define SIZE(ours, theirs) (sizeof(struct ours) == sizeof(struct theirs))

static_assert(SIZE(rxf_mmap_info, mminfo) &&
	      FIELD(rxf_mmap_info, offset, mminfo, offset) &&
	      FIELD(rxf_mmap_info, size, mminfo, size));
static_assert(SIZE(rxf_create_ah_resp, rxe_create_ah_resp) &&
	      FIELD(rxf_create_ah_resp, ah_num, rxe_create_ah_resp, ah_num));
static_assert(SIZE(rxf_mmap_info, rxe_create_cq_resp) &&
	      SIZE(rxf_mmap_info, rxe_resize_cq_resp) &&
	      FIELD(rxf_create_cq_resp, ring, rxe_create_cq_resp, mi));
static_assert(SIZE(rxf_create_qp_resp, rxe_create_qp_resp) &&
	      FIELD(rxf_create_qp_resp, rq, rxe_create_qp_resp, rq_mi) &&
	      FIELD(rxf_create_qp_resp, sq, rxe_create_qp_resp, sq_mi));
static_assert(SIZE(rxf_create_srq_resp, rxe_create_srq_resp) &&
	      FIELD(rxf_create_srq_resp, ring, rxe_create_srq_resp, mi) &&
	      FIELD(rxf_create_srq_resp, srq_num, rxe_create_srq_resp, srq_num));
static_assert(SIZE(rxf_modify_srq_req, rxe_modify_srq_cmd));

/* RXF_ours has the value of IB_theirs, which mostly has the same name */
#define AS(ours, theirs) ((int)RXF_##ours == (int)IB_##theirs)
#define IB(name) ((int)RXF_##name == (int)IB_##name)

static_assert(IB(ACCESS_LOCAL_WRITE) && IB(ACCESS_REMOTE_WRITE) &&
	      IB(ACCESS_REMOTE_READ) && IB(ACCESS_REMOTE_ATOMIC) &&
	      IB(ACCESS_MW_BIND) && AS(ACCESS_ZERO_BASED, ZERO_BASED) &&
	      IB(ACCESS_FLUSH_GLOBAL) && IB(ACCESS_FLUSH_PERSISTENT));
static_assert(AS(WR_WRITE, WR_RDMA_WRITE) &&
	      AS(WR_WRITE_IMM, WR_RDMA_WRITE_WITH_IMM) && IB(WR_SEND) &&
	      AS(WR_SEND_IMM, WR_SEND_WITH_IMM) && AS(WR_READ, WR_RDMA_READ) &&
	      AS(WR_COMPARE_SWAP, WR_ATOMIC_CMP_AND_SWP) &&
	      AS(WR_FETCH_ADD, WR_ATOMIC_FETCH_AND_ADD) && IB(WR_LOCAL_INV) &&
	      IB(WR_BIND_MW) && AS(WR_SEND_INV, WR_SEND_WITH_INV) &&
	      IB(WR_FLUSH) && IB(WR_ATOMIC_WRITE) &&
	      AS(WR_FAST_REG, WR_REG_MR));
static_assert(IB(SEND_FENCE) && IB(SEND_SIGNALED) && IB(SEND_SOLICITED) &&
	      IB(SEND_INLINE));
static_assert(IB(FLUSH_GLOBAL) && IB(FLUSH_PERSISTENT) && IB(FLUSH_RANGE) &&
	      AS(FLUSH_WHOLE_MR, FLUSH_MR));
static_assert(IB(WC_SUCCESS) && IB(WC_LOC_LEN_ERR) && IB(WC_LOC_QP_OP_ERR) &&
	      IB(WC_LOC_PROT_ERR) && IB(WC_WR_FLUSH_ERR) &&
	      IB(WC_MW_BIND_ERR) && IB(WC_BAD_RESP_ERR) &&
	      IB(WC_LOC_ACCESS_ERR) && IB(WC_REM_INV_REQ_ERR) &&
	      IB(WC_REM_ACCESS_ERR) && IB(WC_REM_OP_ERR) &&
	      IB(WC_RETRY_EXC_ERR) && IB(WC_RNR_RETRY_EXC_ERR));
static_assert(IB(WC_SEND) && AS(WC_WRITE, WC_RDMA_WRITE) &&
	      AS(WC_READ, WC_RDMA_READ) && AS(WC_COMPARE_SWAP, WC_COMP_SWAP) &&
	      IB(WC_FETCH_ADD) && IB(WC_BIND_MW) && IB(WC_LOCAL_INV) &&
	      IB(WC_FLUSH) && IB(WC_ATOMIC_WRITE) && IB(WC_RECV) &&
	      AS(WC_RECV_WRITE_IMM, WC_RECV_RDMA_WITH_IMM));
static_assert(IB(QPT_GSI) && IB(QPT_RC) && IB(QPT_UC) && IB(QPT_UD) &&
	      IB(QPT_XRC_INI) && IB(QPT_XRC_TGT));
static_assert(AS(CHANGE_MEMORY, MR_REREG_TRANS) && AS(CHANGE_PD, MR_REREG_PD) &&
	      AS(CHANGE_ACCESS, MR_REREG_ACCESS));
static_assert(IB(QPS_RESET) && IB(QPS_INIT) && IB(QPS_RTR) && IB(QPS_RTS) &&
	      IB(QPS_SQD) && IB(QPS_SQE) && IB(QPS_ERR));
static_assert(IB(QP_STATE) && AS(QP_SQD_NOTIFY, QP_EN_SQD_ASYNC_NOTIFY) &&
	      AS(QP_ACCESS, QP_ACCESS_FLAGS) && IB(QP_QKEY) && IB(QP_AV) &&
	      IB(QP_PATH_MTU) && IB(QP_TIMEOUT) && IB(QP_RETRY_CNT) &&
	      IB(QP_RNR_RETRY) && IB(QP_RQ_PSN) &&
	      AS(QP_MAX_RD_ATOMIC, QP_MAX_QP_RD_ATOMIC) &&
	      IB(QP_MIN_RNR_TIMER) && IB(QP_SQ_PSN) &&
	      IB(QP_MAX_DEST_RD_ATOMIC) && IB(QP_DEST_QPN));
