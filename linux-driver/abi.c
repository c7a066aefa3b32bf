// SPDX-License-Identifier: GPL-2.0-only
/*
 * Build-time proof that the device's ABI agrees with the rxe provider's, and
 * with every value of the RDMA core's that the driver passes untranslated
 */

#include <linux/build_bug.h>

#include "verbs.h"

#define SAME(ours, theirs) static_assert((int)(ours) == (int)(theirs))

#define SAME_FIELD(our_type, ours, their_type, theirs) \
	SAME(offsetof(struct our_type, ours), offsetof(struct their_type, theirs))

#define RING(ours, theirs) \
	SAME_FIELD(rxf_ring_header, ours, rxe_queue_buf, theirs)
#define SGE(ours, theirs) SAME_FIELD(rxf_sge, ours, rxe_sge, theirs)
#define SEND(ours, theirs) SAME_FIELD(rxf_send_wqe, ours, rxe_send_wqe, theirs)
#define RECV(ours, theirs) SAME_FIELD(rxf_recv_wqe, ours, rxe_recv_wqe, theirs)
#define CQE(ours, theirs) SAME_FIELD(rxf_cqe, ours, ib_uverbs_wc, theirs)

SAME(sizeof(struct rxf_ring_header), offsetof(struct rxe_queue_buf, data));
RING(log_slot_size, log2_elem_size);
RING(index_mask, index_mask);
RING(producer, producer_index);
RING(consumer, consumer_index);

SAME(sizeof(struct rxf_sge), sizeof(struct rxe_sge));
SGE(addr, addr);
SGE(length, length);
SGE(lkey, lkey);

SAME(sizeof(struct rxf_send_wqe), offsetof(struct rxe_send_wqe, dma.sge));
SEND(wr_id, wr.wr_id);
SEND(opcode, wr.opcode);
SEND(flags, wr.send_flags);
SEND(imm, wr.ex.imm_data);
SEND(invalidate_key, wr.ex.invalidate_rkey);
SEND(rdma.addr, wr.wr.rdma.remote_addr);
SEND(rdma.rkey, wr.wr.rdma.rkey);
SEND(flush.addr, wr.wr.flush.remote_addr);
SEND(flush.rkey, wr.wr.flush.rkey);
SEND(flush.placement, wr.wr.flush.type);
SEND(flush.level, wr.wr.flush.level);
SEND(atomic.addr, wr.wr.atomic.remote_addr);
SEND(atomic.compare_add, wr.wr.atomic.compare_add);
SEND(atomic.swap, wr.wr.atomic.swap);
SEND(atomic.rkey, wr.wr.atomic.rkey);
SEND(ud.qpn, wr.wr.ud.remote_qpn);
SEND(ud.qkey, wr.wr.ud.remote_qkey);
SEND(ud.ah, wr.wr.ud.ah_num);
SEND(bind.addr, wr.wr.mw.addr);
SEND(bind.length, wr.wr.mw.length);
SEND(bind.mr_lkey, wr.wr.mw.mr_lkey);
SEND(bind.old_rkey, wr.wr.mw.mw_rkey);
SEND(bind.new_rkey, wr.wr.mw.rkey);
SEND(bind.access, wr.wr.mw.access);
SEND(length, dma.length);
SEND(num_sge, dma.num_sge);

SAME(sizeof(struct rxf_recv_wqe), offsetof(struct rxe_recv_wqe, dma.sge));
RECV(wr_id, wr_id);
RECV(num_sge, dma.num_sge);

SAME(offsetof(struct rxf_cqe, smac), sizeof(struct ib_uverbs_wc));
CQE(wr_id, wr_id);
CQE(status, status);
CQE(opcode, opcode);
CQE(vendor_err, vendor_err);
CQE(byte_len, byte_len);
CQE(imm, ex.imm_data);
CQE(invalidated_key, ex.invalidate_rkey);
CQE(qpn, qp_num);
CQE(src_qpn, src_qp);
CQE(flags, wc_flags);
CQE(sl, sl);
CQE(port, port_num);

SAME_FIELD(rxe_create_cq_resp, mi, rxe_resize_cq_resp, mi);

SAME(RXF_ACCESS_LOCAL_WRITE, IB_ACCESS_LOCAL_WRITE);
SAME(RXF_ACCESS_REMOTE_WRITE, IB_ACCESS_REMOTE_WRITE);
SAME(RXF_ACCESS_REMOTE_READ, IB_ACCESS_REMOTE_READ);
SAME(RXF_ACCESS_REMOTE_ATOMIC, IB_ACCESS_REMOTE_ATOMIC);
SAME(RXF_ACCESS_MW_BIND, IB_ACCESS_MW_BIND);
SAME(RXF_ACCESS_ZERO_BASED, IB_ZERO_BASED);
SAME(RXF_ACCESS_FLUSH_GLOBAL, IB_ACCESS_FLUSH_GLOBAL);
SAME(RXF_ACCESS_FLUSH_PERSISTENT, IB_ACCESS_FLUSH_PERSISTENT);

SAME(RXF_WR_WRITE, IB_WR_RDMA_WRITE);
SAME(RXF_WR_WRITE_IMM, IB_WR_RDMA_WRITE_WITH_IMM);
SAME(RXF_WR_SEND, IB_WR_SEND);
SAME(RXF_WR_SEND_IMM, IB_WR_SEND_WITH_IMM);
SAME(RXF_WR_READ, IB_WR_RDMA_READ);
SAME(RXF_WR_COMPARE_SWAP, IB_WR_ATOMIC_CMP_AND_SWP);
SAME(RXF_WR_FETCH_ADD, IB_WR_ATOMIC_FETCH_AND_ADD);
SAME(RXF_WR_LOCAL_INV, IB_WR_LOCAL_INV);
SAME(RXF_WR_BIND_MW, IB_WR_BIND_MW);
SAME(RXF_WR_SEND_INV, IB_WR_SEND_WITH_INV);
SAME(RXF_WR_FLUSH, IB_WR_FLUSH);
SAME(RXF_WR_ATOMIC_WRITE, IB_WR_ATOMIC_WRITE);
SAME(RXF_WR_FAST_REG, IB_WR_REG_MR);

SAME(RXF_SEND_FENCE, IB_SEND_FENCE);
SAME(RXF_SEND_SIGNALED, IB_SEND_SIGNALED);
SAME(RXF_SEND_SOLICITED, IB_SEND_SOLICITED);
SAME(RXF_SEND_INLINE, IB_SEND_INLINE);

SAME(RXF_FLUSH_GLOBAL, IB_FLUSH_GLOBAL);
SAME(RXF_FLUSH_PERSISTENT, IB_FLUSH_PERSISTENT);
SAME(RXF_FLUSH_RANGE, IB_FLUSH_RANGE);
SAME(RXF_FLUSH_WHOLE_MR, IB_FLUSH_MR);

SAME(RXF_WC_SUCCESS, IB_WC_SUCCESS);
SAME(RXF_WC_LOC_LEN_ERR, IB_WC_LOC_LEN_ERR);
SAME(RXF_WC_LOC_QP_OP_ERR, IB_WC_LOC_QP_OP_ERR);
SAME(RXF_WC_LOC_PROT_ERR, IB_WC_LOC_PROT_ERR);
SAME(RXF_WC_WR_FLUSH_ERR, IB_WC_WR_FLUSH_ERR);
SAME(RXF_WC_MW_BIND_ERR, IB_WC_MW_BIND_ERR);
SAME(RXF_WC_BAD_RESP_ERR, IB_WC_BAD_RESP_ERR);
SAME(RXF_WC_LOC_ACCESS_ERR, IB_WC_LOC_ACCESS_ERR);
SAME(RXF_WC_REM_INV_REQ_ERR, IB_WC_REM_INV_REQ_ERR);
SAME(RXF_WC_REM_ACCESS_ERR, IB_WC_REM_ACCESS_ERR);
SAME(RXF_WC_REM_OP_ERR, IB_WC_REM_OP_ERR);
SAME(RXF_WC_RETRY_EXC_ERR, IB_WC_RETRY_EXC_ERR);
SAME(RXF_WC_RNR_RETRY_EXC_ERR, IB_WC_RNR_RETRY_EXC_ERR);

SAME(RXF_WC_SEND, IB_WC_SEND);
SAME(RXF_WC_WRITE, IB_WC_RDMA_WRITE);
SAME(RXF_WC_READ, IB_WC_RDMA_READ);
SAME(RXF_WC_COMPARE_SWAP, IB_WC_COMP_SWAP);
SAME(RXF_WC_FETCH_ADD, IB_WC_FETCH_ADD);
SAME(RXF_WC_BIND_MW, IB_WC_BIND_MW);
SAME(RXF_WC_LOCAL_INV, IB_WC_LOCAL_INV);
SAME(RXF_WC_FLUSH, IB_WC_FLUSH);
SAME(RXF_WC_ATOMIC_WRITE, IB_WC_ATOMIC_WRITE);
SAME(RXF_WC_RECV, IB_WC_RECV);
SAME(RXF_WC_RECV_WRITE_IMM, IB_WC_RECV_RDMA_WITH_IMM);

SAME(RXF_QPT_GSI, IB_QPT_GSI);
SAME(RXF_QPT_RC, IB_QPT_RC);
SAME(RXF_QPT_UC, IB_QPT_UC);
SAME(RXF_QPT_UD, IB_QPT_UD);

SAME(RXF_QPS_RESET, IB_QPS_RESET);
SAME(RXF_QPS_INIT, IB_QPS_INIT);
SAME(RXF_QPS_RTR, IB_QPS_RTR);
SAME(RXF_QPS_RTS, IB_QPS_RTS);
SAME(RXF_QPS_SQD, IB_QPS_SQD);
SAME(RXF_QPS_SQE, IB_QPS_SQE);
SAME(RXF_QPS_ERR, IB_QPS_ERR);

SAME(RXF_QP_STATE, IB_QP_STATE);
SAME(RXF_QP_SQD_NOTIFY, IB_QP_EN_SQD_ASYNC_NOTIFY);
SAME(RXF_QP_ACCESS, IB_QP_ACCESS_FLAGS);
SAME(RXF_QP_QKEY, IB_QP_QKEY);
SAME(RXF_QP_AV, IB_QP_AV);
SAME(RXF_QP_PATH_MTU, IB_QP_PATH_MTU);
SAME(RXF_QP_TIMEOUT, IB_QP_TIMEOUT);
SAME(RXF_QP_RETRY_CNT, IB_QP_RETRY_CNT);
SAME(RXF_QP_RNR_RETRY, IB_QP_RNR_RETRY);
SAME(RXF_QP_RQ_PSN, IB_QP_RQ_PSN);
SAME(RXF_QP_MAX_RD_ATOMIC, IB_QP_MAX_QP_RD_ATOMIC);
SAME(RXF_QP_MIN_RNR_TIMER, IB_QP_MIN_RNR_TIMER);
SAME(RXF_QP_SQ_PSN, IB_QP_SQ_PSN);
SAME(RXF_QP_MAX_DEST_RD_ATOMIC, IB_QP_MAX_DEST_RD_ATOMIC);
SAME(RXF_QP_DEST_QPN, IB_QP_DEST_QPN);
