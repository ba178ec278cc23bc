// The flood of docs/validation.md in ns-3: two Poisson sources of UDP behind a router, and one slow link.
// Takes the flood over capacity and the duration in s. Prints the packets sent and received, and the wall time.
//
// It is set up to be quick: IPv4 alone, no queue discipline, no monitor, and packets without stored payloads.

#include <chrono>
#include <cstdint>
#include <iostream>
#include <string>

#include "ns3/core-module.h"
#include "ns3/internet-module.h"
#include "ns3/network-module.h"
#include "ns3/point-to-point-module.h"
#include "ns3/traffic-control-module.h"

using namespace ns3;

constexpr uint32_t WIRE_BYTES = 500;
constexpr uint32_t HEADER_BYTES = 2 + 20 + 8;  // PPP, IP and UDP.
constexpr uint16_t PORT = 9;
constexpr double CAPACITY_PER_S = 10e6 / (8 * WIRE_BYTES);
constexpr double PROBES_PER_S = 100;

uint64_t sent = 0;
uint64_t received = 0;

void Send(Socket* socket, ExponentialRandomVariable* gaps) {
  socket->Send(Create<Packet>(WIRE_BYTES - HEADER_BYTES));
  ++sent;
  Simulator::Schedule(NanoSeconds(static_cast<uint64_t>(gaps->GetValue())), &Send, socket, gaps);
}

void Receive(Ptr<Socket> socket) {
  socket->Recv();
  ++received;
}

// Returns the address of `to` on the new link.
Ipv4Address Link(Ptr<Node> from, Ptr<Node> to, const char* rate, const char* delay, const char* subnet) {
  PointToPointHelper link;
  link.SetDeviceAttribute("DataRate", StringValue(rate));
  link.SetChannelAttribute("Delay", StringValue(delay));
  link.SetQueue("ns3::DropTailQueue", "MaxSize", StringValue("100p"));
  link.DisableFlowControl();  // With it, assigning addresses would install a queue discipline.
  return Ipv4AddressHelper(subnet, "255.255.255.0").Assign(link.Install(from, to)).GetAddress(1);
}

struct Source {
  Ptr<Socket> socket;
  Ptr<ExponentialRandomVariable> gaps = CreateObject<ExponentialRandomVariable>();

  Source(Ptr<Node> node, Ipv4Address target, double packets_per_s)
      : socket(Socket::CreateSocket(node, UdpSocketFactory::GetTypeId())) {
    socket->Connect(InetSocketAddress(target, PORT));
    gaps->SetAttribute("Mean", DoubleValue(1e9 / packets_per_s));
    Simulator::ScheduleWithContext(node->GetId(), Seconds(0), &Send, PeekPointer(socket), PeekPointer(gaps));
  }
};

int main(int, char* arguments[]) {
  const double load = std::stod(arguments[1]);
  const double duration_s = std::stod(arguments[2]);
  Simulator::SetScheduler(ObjectFactory("ns3::PriorityQueueScheduler"));  // The quickest of its five here.

  Ptr<Node> attacker = CreateObject<Node>();
  Ptr<Node> prober = CreateObject<Node>();
  Ptr<Node> router = CreateObject<Node>();
  Ptr<Node> receiver = CreateObject<Node>();
  InternetStackHelper stack;
  stack.SetIpv6StackInstall(false);
  stack.SetRoutingHelper(Ipv4GlobalRoutingHelper());
  stack.InstallAll();
  Link(attacker, router, "1Gbps", "1ms", "10.0.1.0");
  Link(prober, router, "1Gbps", "1ms", "10.0.2.0");
  const Ipv4Address target = Link(router, receiver, "10Mbps", "5ms", "10.0.3.0");
  Ipv4GlobalRoutingHelper::PopulateRoutingTables();

  Ptr<Socket> sink = Socket::CreateSocket(receiver, UdpSocketFactory::GetTypeId());
  sink->Bind(InetSocketAddress(Ipv4Address::GetAny(), PORT));
  sink->SetRecvCallback(MakeCallback(&Receive));
  const Source flood(attacker, target, load * CAPACITY_PER_S);
  const Source probe(prober, target, PROBES_PER_S);

  Simulator::Stop(Seconds(duration_s));
  const auto started = std::chrono::steady_clock::now();
  Simulator::Run();
  const std::chrono::duration<double> wall_s = std::chrono::steady_clock::now() - started;
  std::cout << sent << " " << received << " " << wall_s.count() << "\n";
  Simulator::Destroy();
}
