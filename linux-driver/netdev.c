// SPDX-License-Identifier: GPL-2.0-only
/* The Ethernet interface, which gives the port its addresses and its state */

#include <linux/dma-mapping.h>
#include <linux/etherdevice.h>
#include <linux/ethtool.h>
#include <linux/if_vlan.h>
#include <linux/interrupt.h>
#include <linux/rtnetlink.h>
#include <linux/udp.h>
#include <linux/unaligned.h>
#include <net/netdev_queues.h>

#include "netdev.h"
#include "port.h"

#define RXF_TX_STOP_ROOM	(MAX_SKB_FRAGS + 1)
#define RXF_TX_WAKE_ROOM	(2 * RXF_TX_STOP_ROOM)
#define RXF_NET_OFFLOADS	(NETIF_F_SG | NETIF_F_IP_CSUM | NETIF_F_IPV6_CSUM | \
				 NETIF_F_TSO | NETIF_F_TSO_ECN | NETIF_F_TSO6)

struct rxf_net_buffer {
	struct sk_buff *skb;		/* only in its last buffer */
	dma_addr_t dma;
	u32 length;			/* 0 if it is not mapped */
};

struct rxf_net_queue {
	struct rxf_port_queue ring;
	enum dma_data_direction direction;
	u32 oldest;			/* the next buffer to take back */
	struct rxf_net_buffer buffers[BIT(RXF_PORT_LOG_SLOTS)];
};

struct rxf_net {
	struct net_device *netdev;
	struct rxf_dev *dev;
	struct rxf_hw *hw;
	struct napi_struct napi;
	struct rxf_net_queue tx;
	struct rxf_net_queue rx;
	struct work_struct link_work;
	bool up;			/* under RTNL */
};

static u32 rxf_net_room(const struct rxf_net_queue *nq)
{
	const struct rxf_queue *q = &nq->ring.q;

	return (READ_ONCE(nq->oldest) - rxf_queue_producer(q) - 1) &
	       rxf_queue_capacity(q);
}

/* Whether the device has finished with a buffer that we have not taken back */
static bool rxf_net_done(const struct rxf_net_queue *nq)
{
	return nq->oldest != rxf_queue_consumer(&nq->ring.q);
}

static struct rxf_net_buffer rxf_net_map(struct rxf_net *net,
					 struct rxf_net_queue *nq,
					 struct page *page, u32 offset, u32 length)
{
	struct device *dev = &net->hw->pdev->dev;
	dma_addr_t dma = dma_map_page(dev, page, offset, length, nq->direction);

	return (struct rxf_net_buffer) {
		.dma = dma,
		.length = dma_mapping_error(dev, dma) ? 0 : length,
	};
}

static struct rxf_net_buffer rxf_net_map_head(struct rxf_net *net,
					      struct rxf_net_queue *nq,
					      struct sk_buff *skb, u32 length)
{
	return rxf_net_map(net, nq, virt_to_page(skb->data),
			   offset_in_page(skb->data), length);
}

static void rxf_net_give(struct rxf_net_queue *nq, struct rxf_net_buffer buf,
			 struct rxf_net_desc desc, struct sk_buff *skb)
{
	u32 index = rxf_queue_producer(&nq->ring.q);
	struct rxf_net_desc *slot = rxf_queue_slot(&nq->ring.q, index);

	buf.skb = skb;
	nq->buffers[index] = buf;

	desc.addr = cpu_to_le64(buf.dma);
	desc.length = cpu_to_le32(buf.length);
	desc.flags |= skb ? 0 : RXF_NET_MORE;
	*slot = desc;
	rxf_queue_push(&nq->ring.q);
}

static struct sk_buff *rxf_net_take(struct rxf_net *net,
				    struct rxf_net_queue *nq)
{
	struct rxf_net_buffer *buf = &nq->buffers[nq->oldest];
	struct sk_buff *skb = buf->skb;

	if (buf->length)
		dma_unmap_page(&net->hw->pdev->dev, buf->dma, buf->length,
			       nq->direction);
	/* The transmit path may reuse the buffer as soon as it sees this */
	smp_store_release(&nq->oldest, rxf_queue_next(&nq->ring.q, nq->oldest));
	return skb;
}

static bool rxf_net_refill(struct rxf_net *net, gfp_t gfp)
{
	u32 length = READ_ONCE(net->netdev->mtu) + RXF_FRAME_OVERHEAD;
	struct rxf_net_buffer buf;
	struct sk_buff *skb;

	while (rxf_net_room(&net->rx)) {
		skb = __netdev_alloc_skb_ip_align(net->netdev, length,
						  gfp | __GFP_NOWARN);
		if (!skb)
			return false;

		buf = rxf_net_map_head(net, &net->rx, skb, length);
		if (!buf.length) {
			dev_kfree_skb_any(skb);
			return false;
		}
		rxf_net_give(&net->rx, buf, (struct rxf_net_desc) {}, skb);
	}
	return true;
}

static void rxf_net_receive(struct rxf_net *net)
{
	struct rxf_net_queue *rx = &net->rx;
	struct rxf_net_desc *desc = rxf_queue_slot(&rx->ring.q, rx->oldest);
	u32 length = le32_to_cpu(READ_ONCE(desc->length));
	u32 size = rx->buffers[rx->oldest].length;
	struct sk_buff *skb = rxf_net_take(net, rx);

	if (length < ETH_HLEN || length > size) {
		net->netdev->stats.rx_errors++;
		dev_kfree_skb_any(skb);
		return;
	}

	net->netdev->stats.rx_packets++;
	net->netdev->stats.rx_bytes += length;
	skb_put(skb, length);
	skb->protocol = eth_type_trans(skb, net->netdev);
	napi_gro_receive(&net->napi, skb);
}

static void rxf_net_reap_tx(struct rxf_net *net, int budget)
{
	struct rxf_net_queue *tx = &net->tx;
	struct sk_buff *skb;

	while (rxf_net_done(tx)) {
		skb = rxf_net_take(net, tx);
		if (!skb)
			continue;

		net->netdev->stats.tx_packets += skb_shinfo(skb)->gso_segs ?: 1;
		net->netdev->stats.tx_bytes += skb->len;
		napi_consume_skb(skb, budget);
	}

	/* Pairs with netif_txq_maybe_stop(): it sees the room or we the stop */
	smp_mb();
	if (netif_queue_stopped(net->netdev) &&
	    rxf_net_room(tx) >= RXF_TX_WAKE_ROOM)
		netif_wake_queue(net->netdev);
}

static int rxf_net_poll(struct napi_struct *napi, int budget)
{
	struct rxf_net *net = container_of(napi, struct rxf_net, napi);
	int done;

	rxf_net_reap_tx(net, budget);
	if (!budget)
		return 0;

	for (done = 0; done < budget && rxf_net_done(&net->rx); done++)
		rxf_net_receive(net);

	/* A ring with no buffers would never interrupt, so keep trying */
	if (!rxf_net_refill(net, GFP_ATOMIC) || done == budget)
		return budget;

	if (napi_complete_done(napi, done)) {
		rxf_arm(net->hw, RXF_DB_NET_ARM, 0);
		if (rxf_net_done(&net->rx) || rxf_net_done(&net->tx))
			napi_schedule(napi);
	}
	return done;
}

static irqreturn_t rxf_net_irq(int irq, void *napi)
{
	napi_schedule(napi);
	return IRQ_HANDLED;
}

static netdev_features_t rxf_net_features_check(struct sk_buff *skb,
						struct net_device *netdev,
						netdev_features_t features)
{
	if (skb->ip_summed == CHECKSUM_PARTIAL &&
	    skb_checksum_start_offset(skb) > U8_MAX)
		features &= ~(NETIF_F_CSUM_MASK | NETIF_F_GSO_MASK);
	return vlan_features_check(skb, features);
}

static struct rxf_net_desc rxf_net_offloads(const struct sk_buff *skb)
{
	if (skb->ip_summed != CHECKSUM_PARTIAL)
		return (struct rxf_net_desc) {};

	return (struct rxf_net_desc) {
		.flags = skb->csum_offset == offsetof(struct udphdr, check) ?
			 RXF_NET_UDP : RXF_NET_TCP,
		.transport = skb_checksum_start_offset(skb),
		.mss = cpu_to_le16(skb_shinfo(skb)->gso_size),
	};
}

static netdev_tx_t rxf_net_xmit(struct sk_buff *skb, struct net_device *netdev)
{
	struct netdev_queue *txq = netdev_get_tx_queue(netdev, 0);
	struct rxf_net_desc desc = rxf_net_offloads(skb);
	struct rxf_net *net = netdev_priv(netdev);
	struct rxf_net_queue *tx = &net->tx;
	struct rxf_net_buffer buf;
	int i;

	skb_tx_timestamp(skb);
	buf = rxf_net_map_head(net, tx, skb, skb_headlen(skb));
	for (i = 0; buf.length && i < skb_shinfo(skb)->nr_frags; i++) {
		const skb_frag_t *frag = &skb_shinfo(skb)->frags[i];

		rxf_net_give(tx, buf, desc, NULL);
		buf = rxf_net_map(net, tx, skb_frag_page(frag),
				  skb_frag_off(frag), skb_frag_size(frag));
	}
	/* The device drops a packet that has an empty buffer */
	if (!buf.length)
		dev_core_stats_tx_dropped_inc(netdev);
	rxf_net_give(tx, buf, desc, skb);

	netif_txq_maybe_stop(txq, rxf_net_room(tx), RXF_TX_STOP_ROOM,
			     RXF_TX_WAKE_ROOM);
	if (!netdev_xmit_more() || netif_xmit_stopped(txq))
		rxf_doorbell(net->hw, RXF_DB_PORT_RING, RXF_RING_NET_TX);
	return NETDEV_TX_OK;
}

static void rxf_net_update_link(struct rxf_net *net)
{
	bool up = net->up &&
		  (readl(net->hw->regs + RXF_REG_STATUS) & RXF_STATUS_LINK_UP);

	if (up == netif_carrier_ok(net->netdev))
		return;

	if (up)
		netif_carrier_on(net->netdev);
	else
		netif_carrier_off(net->netdev);
	rxf_report_port_state(net->dev);
}

static void rxf_net_link_work(struct work_struct *work)
{
	struct rxf_net *net = container_of(work, struct rxf_net, link_work);

	rtnl_lock();
	rxf_net_update_link(net);
	rtnl_unlock();
}

void rxf_net_link_event(struct net_device *netdev)
{
	struct rxf_net *net = netdev_priv(netdev);

	schedule_work(&net->link_work);
}

static void rxf_net_queue_stop(struct rxf_net *net, struct rxf_net_queue *nq)
{
	rxf_port_queue_stop(net->hw, &nq->ring);
	while (nq->oldest != rxf_queue_producer(&nq->ring.q))
		dev_kfree_skb(rxf_net_take(net, nq));
	nq->oldest = 0;
}

static void rxf_net_up(struct rxf_net *net)
{
	rxf_port_queue_start(net->hw, &net->tx.ring);
	rxf_port_queue_start(net->hw, &net->rx.ring);
	rxf_net_refill(net, GFP_KERNEL);
	net->up = true;
	napi_enable(&net->napi);
	netif_wake_queue(net->netdev);

	/* The first poll arms the interrupt */
	local_bh_disable();
	napi_schedule(&net->napi);
	local_bh_enable();
}

static void rxf_net_down(struct rxf_net *net)
{
	if (!net->up)
		return;

	net->up = false;
	napi_disable(&net->napi);
	netif_tx_disable(net->netdev);
	rxf_net_queue_stop(net, &net->tx);
	rxf_net_queue_stop(net, &net->rx);
}

static int rxf_net_open(struct net_device *netdev)
{
	struct rxf_net *net = netdev_priv(netdev);

	rxf_net_up(net);
	rxf_net_update_link(net);
	return 0;
}

static int rxf_net_stop(struct net_device *netdev)
{
	struct rxf_net *net = netdev_priv(netdev);

	rxf_net_down(net);
	rxf_net_update_link(net);
	return 0;
}

static int rxf_net_change_mtu(struct net_device *netdev, int mtu)
{
	struct rxf_net *net = netdev_priv(netdev);
	bool was_up = net->up;

	/* The receive buffers change size; the link stays up */
	rxf_net_down(net);
	WRITE_ONCE(netdev->mtu, mtu);
	writel(mtu, net->hw->regs + RXF_REG_MTU);
	if (was_up)
		rxf_net_up(net);
	return 0;
}

static void rxf_net_write_mac(struct rxf_net *net)
{
	const u8 *mac = net->netdev->dev_addr;

	writel(get_unaligned_le32(mac), net->hw->regs + RXF_REG_MAC_LO);
	writel(get_unaligned_le16(mac + 4), net->hw->regs + RXF_REG_MAC_HI);
}

static void rxf_net_read_mac(struct rxf_net *net)
{
	u8 mac[ETH_ALEN] __aligned(2);

	put_unaligned_le32(readl(net->hw->regs + RXF_REG_MAC_LO), mac);
	put_unaligned_le16(readl(net->hw->regs + RXF_REG_MAC_HI), mac + 4);
	if (is_valid_ether_addr(mac))
		eth_hw_addr_set(net->netdev, mac);
	else
		eth_hw_addr_random(net->netdev);
}

static int rxf_net_set_mac(struct net_device *netdev, void *addr)
{
	struct rxf_net *net = netdev_priv(netdev);
	int err = eth_mac_addr(netdev, addr);

	if (!err) {
		rxf_net_write_mac(net);
		rxf_gids_sync(net->dev);
	}
	return err;
}

static void rxf_net_set_rx_mode(struct net_device *netdev)
{
	struct rxf_net *net = netdev_priv(netdev);

	writel(netdev->flags & IFF_PROMISC ? RXF_RX_MODE_PROMISC : 0,
	       net->hw->regs + RXF_REG_RX_MODE);
}

static const struct net_device_ops rxf_netdev_ops = {
	.ndo_open = rxf_net_open,
	.ndo_stop = rxf_net_stop,
	.ndo_start_xmit = rxf_net_xmit,
	.ndo_features_check = rxf_net_features_check,
	.ndo_change_mtu = rxf_net_change_mtu,
	.ndo_set_mac_address = rxf_net_set_mac,
	.ndo_set_rx_mode = rxf_net_set_rx_mode,
	.ndo_validate_addr = eth_validate_addr,
};

/* The speed is nominal. rxf_query_port() reports the same. */
static int rxf_net_get_link_ksettings(struct net_device *netdev,
				      struct ethtool_link_ksettings *settings)
{
	settings->base.speed = SPEED_100000;
	settings->base.duplex = DUPLEX_FULL;
	settings->base.port = PORT_OTHER;
	return 0;
}

static const struct ethtool_ops rxf_ethtool_ops = {
	.get_link = ethtool_op_get_link,
	.get_link_ksettings = rxf_net_get_link_ksettings,
	.get_ts_info = ethtool_op_get_ts_info,
};

int rxf_net_init(struct rxf_dev *dev)
{
	struct pci_dev *pdev = dev->hw.pdev;
	struct net_device *netdev;
	struct rxf_net *net;

	netdev = devm_alloc_etherdev(&pdev->dev, sizeof(*net));
	if (!netdev)
		return -ENOMEM;

	dev->netdev = netdev;
	net = netdev_priv(netdev);
	net->netdev = netdev;
	net->dev = dev;
	net->hw = &dev->hw;
	net->tx.direction = DMA_TO_DEVICE;
	net->rx.direction = DMA_FROM_DEVICE;

	SET_NETDEV_DEV(netdev, &pdev->dev);
	netdev->netdev_ops = &rxf_netdev_ops;
	netdev->ethtool_ops = &rxf_ethtool_ops;
	netdev->priv_flags |= IFF_LIVE_ADDR_CHANGE;
	netdev->features |= NETIF_F_HIGHDMA;
	netdev->min_mtu = RXF_MIN_MTU;
	netdev->max_mtu = RXF_MAX_MTU;
	rxf_net_read_mac(net);
	netif_carrier_off(netdev);
	netif_napi_add(netdev, &net->napi, rxf_net_poll);
	INIT_WORK(&net->link_work, rxf_net_link_work);

	return rxf_port_queue_alloc(net->hw, &net->tx.ring, RXF_RING_NET_TX) ?:
	       rxf_port_queue_alloc(net->hw, &net->rx.ring, RXF_RING_NET_RX) ?:
	       pci_request_irq(pdev, RXF_VECTOR_NET, rxf_net_irq, NULL,
			       &net->napi, "rxe_flush-net@%s", pci_name(pdev));
}

void rxf_net_cleanup(struct net_device *netdev)
{
	struct rxf_net *net = netdev_priv(netdev);

	cancel_work_sync(&net->link_work);
	if (netdev->reg_state == NETREG_REGISTERED)
		unregister_netdev(netdev);
	pci_free_irq(net->hw->pdev, RXF_VECTOR_NET, &net->napi);
}

static int rxf_net_register(struct rxf_net *net)
{
	struct net_device *netdev = net->netdev;

	if (net->dev->caps & RXF_CAP_NET_OFFLOADS) {
		netdev->hw_features = RXF_NET_OFFLOADS;
		netdev->features |= RXF_NET_OFFLOADS;
		netif_set_tso_max_segs(netdev, RXF_NET_MAX_SEGMENTS);
	}
	return register_netdevice(netdev);
}

/*
 * Puts the interface on a device fresh from reset. It is registered the
 * first time, and keeps its name and configuration from then on.
 */
int rxf_net_attach(struct net_device *netdev)
{
	struct rxf_net *net = netdev_priv(netdev);
	int err = 0;

	rtnl_lock();
	rxf_net_write_mac(net);
	rxf_net_set_rx_mode(netdev);
	writel(netdev->mtu, net->hw->regs + RXF_REG_MTU);

	if (netdev->reg_state == NETREG_UNINITIALIZED)
		err = rxf_net_register(net);
	else if (netif_running(netdev))
		rxf_net_open(netdev);
	netif_device_attach(netdev);
	rtnl_unlock();
	return err;
}

void rxf_net_detach(struct net_device *netdev)
{
	rtnl_lock();
	rxf_net_stop(netdev);
	netif_device_detach(netdev);
	rtnl_unlock();
}
