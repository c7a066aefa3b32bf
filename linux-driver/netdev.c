// SPDX-License-Identifier: GPL-2.0-only
/* The Ethernet interface, which gives the port its addresses and its state */

#include <linux/dma-mapping.h>
#include <linux/etherdevice.h>
#include <linux/ethtool.h>
#include <linux/interrupt.h>
#include <linux/rtnetlink.h>
#include <linux/unaligned.h>
#include <net/netdev_queues.h>

#include "rxe_flush.h"

#define RXF_TX_WAKE_ROOM	32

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

static int rxf_net_give(struct rxf_dev *dev, struct rxf_net_queue *nq,
			struct sk_buff *skb, u32 length)
{
	u32 index = rxf_queue_producer(&nq->ring.q);
	struct rxf_net_desc *desc = rxf_queue_slot(&nq->ring.q, index);
	struct rxf_net_buffer *buf = &nq->buffers[index];

	buf->dma = dma_map_single(&dev->pdev->dev, skb->data, length,
				  nq->direction);
	if (dma_mapping_error(&dev->pdev->dev, buf->dma)) {
		dev_kfree_skb_any(skb);
		return -ENOMEM;
	}
	buf->skb = skb;
	buf->length = length;

	desc->addr = cpu_to_le64(buf->dma);
	desc->length = cpu_to_le32(length);
	rxf_queue_push(&nq->ring.q);
	return 0;
}

static struct sk_buff *rxf_net_take(struct rxf_dev *dev,
				    struct rxf_net_queue *nq)
{
	struct rxf_net_buffer *buf = &nq->buffers[nq->oldest];
	struct sk_buff *skb = buf->skb;

	dma_unmap_single(&dev->pdev->dev, buf->dma, buf->length, nq->direction);
	/* The transmit path may reuse the buffer as soon as it sees this */
	smp_store_release(&nq->oldest, rxf_queue_next(&nq->ring.q, nq->oldest));
	return skb;
}

static bool rxf_net_refill(struct rxf_dev *dev, gfp_t gfp)
{
	u32 length = READ_ONCE(dev->netdev->mtu) + RXF_FRAME_OVERHEAD;
	struct sk_buff *skb;

	while (rxf_net_room(&dev->net.rx)) {
		skb = __netdev_alloc_skb_ip_align(dev->netdev, length,
						  gfp | __GFP_NOWARN);
		if (!skb || rxf_net_give(dev, &dev->net.rx, skb, length))
			return false;
	}
	return true;
}

static void rxf_net_receive(struct rxf_dev *dev)
{
	struct rxf_net_queue *rx = &dev->net.rx;
	struct rxf_net_desc *desc = rxf_queue_slot(&rx->ring.q, rx->oldest);
	u32 length = le32_to_cpu(READ_ONCE(desc->length));
	u32 size = rx->buffers[rx->oldest].length;
	struct sk_buff *skb = rxf_net_take(dev, rx);

	if (length < ETH_HLEN || length > size) {
		dev->netdev->stats.rx_errors++;
		dev_kfree_skb_any(skb);
		return;
	}

	dev->netdev->stats.rx_packets++;
	dev->netdev->stats.rx_bytes += length;
	skb_put(skb, length);
	skb->protocol = eth_type_trans(skb, dev->netdev);
	napi_gro_receive(&dev->net.napi, skb);
}

static void rxf_net_reap_tx(struct rxf_dev *dev, int budget)
{
	struct rxf_net_queue *tx = &dev->net.tx;
	struct sk_buff *skb;

	while (rxf_net_done(tx)) {
		skb = rxf_net_take(dev, tx);
		dev->netdev->stats.tx_packets++;
		dev->netdev->stats.tx_bytes += skb->len;
		napi_consume_skb(skb, budget);
	}

	/* Pairs with netif_txq_maybe_stop(): it sees the room or we the stop */
	smp_mb();
	if (netif_queue_stopped(dev->netdev) &&
	    rxf_net_room(tx) >= RXF_TX_WAKE_ROOM)
		netif_wake_queue(dev->netdev);
}

static int rxf_net_poll(struct napi_struct *napi, int budget)
{
	struct rxf_dev *dev = container_of(napi, struct rxf_dev, net.napi);
	int done;

	rxf_net_reap_tx(dev, budget);
	if (!budget)
		return 0;

	for (done = 0; done < budget && rxf_net_done(&dev->net.rx); done++)
		rxf_net_receive(dev);

	/* A ring with no buffers would never interrupt, so keep trying */
	if (!rxf_net_refill(dev, GFP_ATOMIC) || done == budget)
		return budget;

	if (napi_complete_done(napi, done)) {
		rxf_doorbell(dev, RXF_DB_NET_ARM, 0);
		/* What finished before the arming raises no interrupt */
		mb();
		if (rxf_net_done(&dev->net.rx) || rxf_net_done(&dev->net.tx))
			napi_schedule(napi);
	}
	return done;
}

static irqreturn_t rxf_net_irq(int irq, void *data)
{
	struct rxf_dev *dev = data;

	napi_schedule(&dev->net.napi);
	return IRQ_HANDLED;
}

static netdev_tx_t rxf_net_xmit(struct sk_buff *skb, struct net_device *netdev)
{
	struct netdev_queue *txq = netdev_get_tx_queue(netdev, 0);
	struct rxf_dev *dev = netdev_priv(netdev);
	struct rxf_net_queue *tx = &dev->net.tx;

	skb_tx_timestamp(skb);
	if (rxf_net_give(dev, tx, skb, skb->len))
		dev_core_stats_tx_dropped_inc(netdev);

	netif_txq_maybe_stop(txq, rxf_net_room(tx), 1, RXF_TX_WAKE_ROOM);
	if (!netdev_xmit_more() || netif_xmit_stopped(txq))
		rxf_doorbell(dev, RXF_DB_PORT_RING, RXF_RING_NET_TX);
	return NETDEV_TX_OK;
}

static void rxf_net_update_link(struct rxf_dev *dev)
{
	bool up = dev->net.up &&
		  (readl(dev->regs + RXF_REG_STATUS) & RXF_STATUS_LINK_UP);

	if (up == netif_carrier_ok(dev->netdev))
		return;

	if (up)
		netif_carrier_on(dev->netdev);
	else
		netif_carrier_off(dev->netdev);
	rxf_report_port_state(dev);
}

static void rxf_net_link_work(struct work_struct *work)
{
	struct rxf_dev *dev = container_of(work, struct rxf_dev, net.link_work);

	rtnl_lock();
	rxf_net_update_link(dev);
	rtnl_unlock();
}

static void rxf_net_queue_stop(struct rxf_dev *dev, struct rxf_net_queue *nq)
{
	rxf_port_queue_stop(dev, &nq->ring);
	while (nq->oldest != rxf_queue_producer(&nq->ring.q))
		dev_kfree_skb(rxf_net_take(dev, nq));
	nq->oldest = 0;
}

static void rxf_net_up(struct rxf_dev *dev)
{
	rxf_port_queue_start(dev, &dev->net.tx.ring);
	rxf_port_queue_start(dev, &dev->net.rx.ring);
	rxf_net_refill(dev, GFP_KERNEL);
	dev->net.up = true;
	napi_enable(&dev->net.napi);
	netif_wake_queue(dev->netdev);

	/* The first poll arms the interrupt */
	local_bh_disable();
	napi_schedule(&dev->net.napi);
	local_bh_enable();
}

static void rxf_net_down(struct rxf_dev *dev)
{
	if (!dev->net.up)
		return;

	dev->net.up = false;
	napi_disable(&dev->net.napi);
	netif_tx_disable(dev->netdev);
	rxf_net_queue_stop(dev, &dev->net.tx);
	rxf_net_queue_stop(dev, &dev->net.rx);
}

static int rxf_net_open(struct net_device *netdev)
{
	struct rxf_dev *dev = netdev_priv(netdev);

	rxf_net_up(dev);
	rxf_net_update_link(dev);
	return 0;
}

static int rxf_net_stop(struct net_device *netdev)
{
	struct rxf_dev *dev = netdev_priv(netdev);

	rxf_net_down(dev);
	rxf_net_update_link(dev);
	return 0;
}

static int rxf_net_change_mtu(struct net_device *netdev, int mtu)
{
	struct rxf_dev *dev = netdev_priv(netdev);
	bool was_up = dev->net.up;

	/* The receive buffers change size; the link stays up */
	rxf_net_down(dev);
	WRITE_ONCE(netdev->mtu, mtu);
	writel(mtu, dev->regs + RXF_REG_MTU);
	if (was_up)
		rxf_net_up(dev);
	return 0;
}

static void rxf_net_write_mac(struct rxf_dev *dev)
{
	const u8 *mac = dev->netdev->dev_addr;

	writel(get_unaligned_le32(mac), dev->regs + RXF_REG_MAC_LO);
	writel(get_unaligned_le16(mac + 4), dev->regs + RXF_REG_MAC_HI);
}

static void rxf_net_read_mac(struct rxf_dev *dev)
{
	u8 mac[ETH_ALEN] __aligned(2);

	put_unaligned_le32(readl(dev->regs + RXF_REG_MAC_LO), mac);
	put_unaligned_le16(readl(dev->regs + RXF_REG_MAC_HI), mac + 4);
	if (is_valid_ether_addr(mac))
		eth_hw_addr_set(dev->netdev, mac);
	else
		eth_hw_addr_random(dev->netdev);
}

static int rxf_net_set_mac(struct net_device *netdev, void *addr)
{
	int err = eth_mac_addr(netdev, addr);

	if (err)
		return err;

	rxf_net_write_mac(netdev_priv(netdev));
	rxf_gids_sync(netdev_priv(netdev));
	return 0;
}

static void rxf_net_set_rx_mode(struct net_device *netdev)
{
	struct rxf_dev *dev = netdev_priv(netdev);

	writel(netdev->flags & IFF_PROMISC ? RXF_RX_MODE_PROMISC : 0,
	       dev->regs + RXF_REG_RX_MODE);
}

static const struct net_device_ops rxf_netdev_ops = {
	.ndo_open = rxf_net_open,
	.ndo_stop = rxf_net_stop,
	.ndo_start_xmit = rxf_net_xmit,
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
	struct net_device *netdev = dev->netdev;
	struct rxf_net *net = &dev->net;
	int err;

	net->tx.direction = DMA_TO_DEVICE;
	err = rxf_port_queue_alloc(dev, &net->tx.ring, RXF_RING_NET_TX,
				   RXF_NET_LOG_SLOTS, sizeof(struct rxf_net_desc));
	if (err)
		return err;

	net->rx.direction = DMA_FROM_DEVICE;
	err = rxf_port_queue_alloc(dev, &net->rx.ring, RXF_RING_NET_RX,
				   RXF_NET_LOG_SLOTS, sizeof(struct rxf_net_desc));
	if (err)
		return err;

	netdev->netdev_ops = &rxf_netdev_ops;
	netdev->ethtool_ops = &rxf_ethtool_ops;
	netdev->priv_flags |= IFF_LIVE_ADDR_CHANGE;
	netdev->features |= NETIF_F_HIGHDMA;
	netdev->min_mtu = RXF_MIN_MTU;
	netdev->max_mtu = RXF_MAX_MTU;
	rxf_net_read_mac(dev);
	netif_carrier_off(netdev);
	netif_napi_add(netdev, &net->napi, rxf_net_poll);
	INIT_WORK(&net->link_work, rxf_net_link_work);

	return pci_request_irq(dev->pdev, RXF_VECTOR_NET, rxf_net_irq, NULL,
			       dev, "rxe_flush-net@%s", pci_name(dev->pdev));
}

void rxf_net_cleanup(struct rxf_dev *dev)
{
	cancel_work_sync(&dev->net.link_work);
	if (dev->netdev->reg_state == NETREG_REGISTERED)
		unregister_netdev(dev->netdev);
	pci_free_irq(dev->pdev, RXF_VECTOR_NET, dev);
}

/*
 * Puts the interface on a device fresh from reset. It is registered the
 * first time, and keeps its name and configuration from then on.
 */
int rxf_net_attach(struct rxf_dev *dev)
{
	struct net_device *netdev = dev->netdev;
	int err = 0;

	rtnl_lock();
	rxf_net_write_mac(dev);
	rxf_net_set_rx_mode(netdev);
	writel(netdev->mtu, dev->regs + RXF_REG_MTU);

	if (netdev->reg_state == NETREG_UNINITIALIZED)
		err = register_netdevice(netdev);
	else if (netif_running(netdev))
		rxf_net_open(netdev);
	netif_device_attach(netdev);
	rtnl_unlock();
	return err;
}

void rxf_net_detach(struct rxf_dev *dev)
{
	rtnl_lock();
	rxf_net_stop(dev->netdev);
	netif_device_detach(dev->netdev);
	rtnl_unlock();
}
